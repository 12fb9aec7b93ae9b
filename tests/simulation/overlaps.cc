#include "tests/simulation/overlaps.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tests/simulation/work.h"

namespace metaroce::simulation {
namespace {

constexpr size_t kMostPending = 12;

Bytes BytesOf(const Block& block) { return {block.pieces()[0].data, block.size()}; }

}  // namespace

Overlaps::Side Overlaps::Open(Host& host, TransportConfig config) {
  config.rc_ordering = true;
  CompletionQueue cq = host.device().CreateCompletionQueue().value();
  QueuePair qp = host.domain().CreateQueuePair(cq, {.transport = std::move(config)}).value();
  return {host, std::move(cq), std::move(qp)};
}

Overlaps::Overlaps(World& world, const PairPlan& plan, std::deque<Host>& hosts)
    : world_(world),
      mtu_(plan.mtu()),
      sides_{Open(hosts[plan.ends[0].host], plan.ends[0].transport),
             Open(hosts[plan.ends[1].host], plan.ends[1].transport)},
      target_(sides_[1].host.NewBlock(world.dice.Between(1, 6) * mtu_, 1, world.dice)),
      landed_(BytesOf(*target_).begin(), BytesOf(*target_).end()),
      posted_(landed_),
      left_(world.scenario.work.overlapping_requests) {
  world.journal.ExpectOk(sides_[0].qp.Connect(sides_[1].qp.address()));
  world.journal.ExpectOk(sides_[1].qp.Connect(sides_[0].qp.address()));
}

bool Overlaps::Act() {
  Dice& dice = world_.dice;
  bool acted = false;
  for (uint64_t posts = dice.Spread(0, kMostPending); posts > 0; --posts) {
    if (left_ == 0 || pending_.size() == kMostPending || sides_[0].host.paused()) break;
    Post();
    acted = true;
  }
  if (sides_[1].host.paused() || dice.Chance(0.2)) return acted;
  for (const auto& [id, buffer] : std::exchange(receives_to_post_, {})) {
    world_.journal.ExpectOk(sides_[1].qp.Receive(buffer, {.id = id}));
    acted = true;
  }
  return acted;
}

void Overlaps::Post() {
  Dice& dice = world_.dice;
  --left_;
  const size_t offset = dice.Chance(0.4) ? 0 : dice.Below(target_->size());
  const size_t room = target_->size() - offset;
  const size_t size = dice.Chance(0.4) ? room : dice.Between(1, room);
  const Operation operation = dice.OneOf({Operation::kWrite, Operation::kWrite, Operation::kWrite,
                                          Operation::kSend, Operation::kRead});
  const BlockPtr local = sides_[0].host.NewBlock(size, 1, dice);
  const std::span<std::byte> image = std::span(posted_).subspan(offset, size);
  if (operation != Operation::kRead) {
    local->Fill(DrawContents(dice, size));
    std::ranges::copy(BytesOf(*local), image.begin());
  }

  RequestOptions options = {.id = next_id_++};
  if (operation == Operation::kWrite && dice.Chance(0.2)) options.immediate = 1;
  if (operation == Operation::kSend || options.immediate) {
    receives_to_post_.emplace_back(options.id, target_->pieces()[0].Slice(offset, room));
    ++receives_;
  }
  pending_.push_back({options.id, operation, offset, {image.begin(), image.end()}, local});
  world_.journal.Trace(absl::StrFormat("overlaps: posted request %d (%s of %d bytes at %d)",
                                       options.id, std::string(Name(operation)), size, offset));
  ++world_.tally.requests;
  QueuePair& qp = sides_[0].qp;
  const RemoteBuffer remote = target_->remote().Slice(offset, size);
  world_.journal.ExpectOk(operation == Operation::kSend ? qp.Send(local->pieces(), options)
                          : operation == Operation::kWrite
                              ? qp.Write(local->pieces(), remote, options)
                              : qp.Read(local->pieces(), remote, options));
}

size_t Overlaps::Collect() {
  size_t count = 0;
  for (Side& side : sides_) {
    for (Completion completion; !side.host.paused() && side.cq.Poll({&completion, 1}).value() == 1;
         ++count) {
      OnCompleted(completion);
    }
  }
  return count;
}

void Overlaps::OnCompleted(const Completion& completion) {
  Journal& journal = world_.journal;
  if (journal.tracing()) journal.Trace("overlaps: " + Describe(completion));
  const bool receive = completion.operation >= Operation::kReceive;
  if (!completion.ok() || (!receive && (pending_.empty() || pending_[0].id != completion.id))) {
    return journal.Fail("overlaps: an unexpected " + Describe(completion));
  }
  OnLanded(completion.id);
  if (receive) {
    --receives_;
    return;
  }
  const Access& access = pending_.front();
  if (access.operation == Operation::kRead) {
    Require(BytesOf(*access.local), access.bytes, access.offset, access.id);
  }
  pending_.pop_front();
}

void Overlaps::OnLanded(uint64_t id) {
  for (const Access& access : pending_) {
    if (access.id < first_not_landed_ || access.id > id) continue;
    std::ranges::copy(access.bytes, landed_.begin() + access.offset);
    first_not_landed_ = access.id + 1;
  }
  Require(BytesOf(*target_), landed_, 0, first_not_landed_ - 1);
}

// Each byte is as request `id` leaves it, unless a later one has stored its own.
void Overlaps::Require(Bytes found, Bytes expected, size_t offset, uint64_t id) {
  for (size_t i = 0; i < found.size(); ++i) {
    const auto stored_it = [&](const Access& later) {
      const size_t index = offset + i - later.offset;
      return later.id > id && index < later.bytes.size() && later.bytes[index] == found[i];
    };
    if (found[i] == expected[i] || std::ranges::any_of(pending_, stored_it)) continue;
    return world_.journal.Fail(
        absl::StrFormat("overlaps: as of request %d, byte %d is neither its own nor a later one's",
                        id, offset + i));
  }
}

}  // namespace metaroce::simulation
