#include "tests/simulation/end.h"

#include <chrono>

#include "absl/strings/str_format.h"

namespace metaroce::simulation {

Address AsForeign(Address address) {
  address.wire_number = 0;
  address.device = 0;
  address.holds_writes = address.marks_solicited = false;
  return address;
}

End::End(World& world, const PairPlan& pair, size_t side, Host& host)
    : world_(world),
      pair_(pair),
      plan_(pair.ends[side]),
      host_(host),
      further_tags_(plan_.tags.size()),
      create_at_(plan_.tags.size(), kNever) {}

Tag* End::TagAt(size_t tag) {
  if (!open_ || host_.paused()) return nullptr;
  if (tag == 0) return &*qp_;
  return further_tags_[tag] ? &*further_tags_[tag] : nullptr;
}

QueuePairOptions End::OptionsOf(size_t tag) const {
  QueuePairOptions options = plan_.tags[tag].options;
  if (plan_.tags[tag].shared_receives) options.shared_receives = &host_.shared_queue();
  options.receive_cq = &host_.cq(plan_.tags[tag].receive_shard);
  if (tag == 0) {
    options.transport = plan_.transport;
    options.number = number_;
  } else if (pair_.renewal == Renewal::kVerbs) {
    options.first_sent = sent_[tag];
    options.first_received = received_[tag];
  }
  return options;
}

void End::Open(const FirstMessages& sent, const FirstMessages& received) {
  sent_ = sent;
  received_ = received;
  if (number_ && ShardOf(*number_) != 0) {
    world_.tally.Count(qp_ ? ShardCase::kReset : ShardCase::kReusedNumber);
  }
  if (!qp_) qp_ = host_.domain().CreateQueuePair(SendCqOf(0), OptionsOf(0)).value();
  number_ = qp_->number();
  if (ShardOf(*number_) != plan_.tags[0].send_shard) {
    world_.journal.Fail(absl::StrFormat("QP %d is not on the shard of its send CQ", *number_));
  }
  open_ = true;
  for (size_t tag = 1; tag < further_tags_.size(); ++tag) {
    create_at_[tag] =
        further_tags_[tag] ? kNever : world_.network.now() + plan_.tags[tag].created_after;
  }
  CreateTags();
}

bool End::CreateTags() {
  bool created = false;
  for (size_t tag = 1; tag < further_tags_.size(); ++tag) {
    if (world_.network.now() < create_at_[tag]) continue;
    create_at_[tag] = kNever;
    further_tags_[tag] =
        qp_->CreateTag(pair_.tag_numbers[tag], SendCqOf(tag), OptionsOf(tag)).value();
    created = true;
  }
  return created;
}

void End::Connect(const Address& peer) {
  connected_ = true;
  world_.journal.ExpectOk(qp_->Connect(pair_.foreign ? AsForeign(peer) : peer));
}

// A verbs program gives the peer's numbers on the way to RTR, and its own only on that to RTS.
void End::Discover(Contact peer) {
  connected_ = true;
  Journal& journal = world_.journal;
  const bool verbs = pair_.renewal == Renewal::kVerbs;
  if (verbs) {
    peer.first_msn = received_[0].msn;
    peer.first_csn = received_[0].csn;
    journal.ExpectOk(qp_->SetFirstReceived(received_[0]));
  }
  journal.ExpectOk(qp_->Discover(peer));
  if (verbs) journal.ExpectOk(qp_->SetFirstSent(sent_[0]));
}

void End::Report() {
  if (TagAt(0) == nullptr) return;
  host_.Report();
  if (qp_->number() != number() || qp_->address().qp_number != number() ||
      qp_->mtu() > qp_->config().mtu ||
      qp_->send_state().planes >> world_.scenario.network.planes != 0 ||
      qp_->send_room() > plan_.tags[0].options.send_depth ||
      qp_->counters().acks_sent > host_.device().counters().acks_sent) {
    world_.journal.Fail(absl::StrFormat("QP %d gives a report that cannot be true", number()));
  }
}

void End::Adjust() {
  if (TagAt(0) == nullptr) return;
  Dice& dice = world_.dice;
  using std::chrono::microseconds;
  world_.journal.ExpectOk(
      qp_->Adjust({.brnr_backoff = dice.Spread(microseconds(500), microseconds(5000)),
                   .max_reads = static_cast<uint32_t>(dice.Spread(1, 64))}));
}

void End::DestroyTag(size_t tag) { further_tags_[tag].reset(); }

void End::Reset() {
  open_ = connected_ = false;
  world_.journal.ExpectOk(qp_->Reset());
}

void End::Destroy() {
  open_ = connected_ = false;
  if (world_.dice.Chance(0.5)) qp_.reset();
  for (std::optional<Tag>& tag : further_tags_) tag.reset();
  qp_.reset();
}

}  // namespace metaroce::simulation
