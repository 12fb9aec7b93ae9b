#include "tests/simulation/overlaps.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "absl/strings/str_format.h"
#include "tests/simulation/end.h"
#include "tests/simulation/work.h"

namespace metaroce::simulation {
namespace {

constexpr size_t kMostPending = 12;
constexpr uint64_t kAddend = 0x0101010101010101;

Bytes BytesOf(const Block& block) { return {block.pieces()[0].data, block.size()}; }

}  // namespace

Overlaps::Side Overlaps::Open(Host& host, const EndPlan& plan) {
  TransportConfig config = plan.transport;
  config.rc_ordering = true;
  CompletionQueue cq =
      host.device().CreateCompletionQueue({.shard = plan.tags[0].send_shard}).value();
  QueuePair qp = host.domain().CreateQueuePair(cq, {.transport = std::move(config)}).value();
  return {host, std::move(cq), std::move(qp)};
}

Overlaps::Overlaps(World& world, const PairPlan& plan, std::deque<Host>& hosts)
    : world_(world),
      foreign_(plan.foreign),
      reads_into_target_(world.dice.Chance(0.15)),
      sides_{Open(hosts[plan.ends[0].host], plan.ends[0]),
             Open(hosts[plan.ends[1].host], plan.ends[1])},
      target_(sides_[reads_into_target_ ? 0 : 1].host.NewBlock(
          world.dice.Between(1, 6) * plan.mtu(), 1, world.dice)),
      landed_(BytesOf(*target_).begin(), BytesOf(*target_).end()),
      posted_(landed_),
      left_(world.scenario.work.overlapping_requests) {
  for (size_t side = 0; side < 2; ++side) {
    const Address peer = sides_[1 - side].qp.address();
    world.journal.ExpectOk(sides_[side].qp.Connect(foreign_ ? AsForeign(peer) : peer));
  }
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

Overlaps::Access Overlaps::Draw() {
  Dice& dice = world_.dice;
  Access access = {next_id_++, Operation::kRead,
                   dice.Chance(0.4) ? 0 : dice.Below(target_->size())};
  const size_t room = target_->size() - access.offset;
  size_t size = dice.Chance(0.4) ? room : dice.Between(1, room);
  if (!reads_into_target_) {
    access.operation = dice.OneOf({Operation::kWrite, Operation::kWrite, Operation::kWrite,
                                   Operation::kSend, Operation::kRead});
    // Another implementation must fence what follows an atomic (§3.4.3).
    if (!foreign_ && dice.Chance(0.1)) access.operation = Operation::kFetchAdd;
  }
  if (access.operation == Operation::kFetchAdd) {
    size = sizeof(uint64_t);
    access.offset -= access.offset % size;
  }

  access.other = sides_[reads_into_target_ ? 1 : 0].host.NewBlock(size, 1, dice);
  const std::span<std::byte> image = std::span(posted_).subspan(access.offset, size);
  if (access.operation == Operation::kFetchAdd) {
    std::memcpy(&access.original, image.data(), size);
    const uint64_t sum = access.original + kAddend;
    std::memcpy(image.data(), &sum, size);
  } else if (access.operation != Operation::kRead || reads_into_target_) {
    access.other->Fill(DrawContents(dice, size));
    std::ranges::copy(BytesOf(*access.other), image.begin());
  }
  access.bytes.assign(image.begin(), image.end());
  return access;
}

void Overlaps::Post() {
  --left_;
  ++world_.tally.requests;
  const Access& access = pending_.emplace_back(Draw());
  const Operation operation = access.operation;
  const size_t size = access.bytes.size();
  Journal& journal = world_.journal;
  if (journal.tracing()) {
    journal.Trace(absl::StrFormat("overlaps: posted request %d (%s of %d bytes at %d)", access.id,
                                  std::string(Name(operation)), size, access.offset));
  }
  RequestOptions options = {.id = access.id};
  const LocalBuffer in_target = target_->pieces()[0].Slice(access.offset, size);
  if (operation == Operation::kWrite && world_.dice.Chance(0.2)) options.immediate = 1;
  if (operation == Operation::kSend || options.immediate) {
    receives_to_post_.emplace_back(access.id, in_target);
    ++receives_;
  }

  QueuePair& qp = sides_[0].qp;
  const LocalBuffer local = access.other->pieces()[0];
  const RemoteBuffer remote = target_->remote().Slice(access.offset, size);
  if (reads_into_target_) {
    journal.ExpectOk(qp.Read(in_target, access.other->remote(), options));
  } else if (operation == Operation::kRead) {
    journal.ExpectOk(qp.Read(local, remote, options));
  } else if (operation == Operation::kFetchAdd) {
    journal.ExpectOk(qp.FetchAdd(local, remote, kAddend, options));
  } else {
    journal.ExpectOk(operation == Operation::kSend ? qp.Send(local, options)
                                                   : qp.Write(local, remote, options));
  }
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
  if (access.operation == Operation::kRead && !reads_into_target_) {
    Require(BytesOf(*access.other), access.bytes, access.offset, access.id);
  }
  if (access.operation == Operation::kFetchAdd && access.other->word() != access.original) {
    journal.Fail("overlaps: the wrong original value came with the " + Describe(completion));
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
