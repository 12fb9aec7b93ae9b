#include "tests/simulation/shared_region.h"

#include <algorithm>
#include <utility>

#include "tests/simulation/work.h"

namespace metaroce::simulation {
namespace {

// By each peer, not counting the one that must fail.
constexpr uint32_t kMostRequests = 3;

CompletionQueue NewCq(Host& host, uint32_t shard) {
  return host.device().CreateCompletionQueue({.shard = shard}).value();
}

}  // namespace

SharedRegion::SharedRegion(World& world, const PairPlan& plan, std::deque<Host>& hosts)
    : world_(world),
      from_(hosts[plan.ends[0].host]),
      to_(hosts[plan.ends[1].host]),
      kind_(world.dice.OneOf({ShardCase::kDeregistered, ShardCase::kInvalidated,
                              ShardCase::kDeregisteredUnderReceives})),
      contents_(DrawContents(world.dice, world.dice.Between(1, 4 * plan.mtu()))),
      source_(from_.NewBlock(contents_.size(), 1, world.dice)),
      target_(to_.NewBlock(contents_.size(), 1, world.dice)),
      receives_(to_.domain().CreateSharedReceiveQueue().value()),
      request_cq_(NewCq(from_, 0)),
      receive_cq_(NewCq(to_, 0)),
      successes_left_(world.dice.Spread(0, (kMostRequests - 1) * to_.shards())) {
  source_->Fill(contents_);
  const QueuePairOptions of_requester = {.transport = plan.ends[0].transport};
  QueuePairOptions of_responder = {.transport = plan.ends[1].transport};
  of_responder.receive_cq = &receive_cq_;
  of_responder.shared_receives = &receives_;
  for (uint32_t shard = 0; shard < to_.shards(); ++shard) {
    Peer peer = {from_.domain().CreateQueuePair(request_cq_, of_requester).value(),
                 to_.domain().CreateQueuePair(to_.cq(shard), of_responder).value()};
    world.journal.ExpectOk(peer.requester.Connect(peer.responder.address()));
    world.journal.ExpectOk(peer.responder.Connect(peer.requester.address()));
    to_.AllowTagError(peer.responder.number());
    peers_.push_back(std::move(peer));
  }
  for (size_t count = sends() ? (kMostRequests + 1) * peers_.size() : 1; count > 0; --count) {
    world.journal.ExpectOk(sends() ? receives_.Receive(target_->pieces()) : receives_.Receive({}));
  }
}

bool SharedRegion::done() const { return gone_ && std::ranges::all_of(peers_, &Peer::failed); }

bool SharedRegion::Act() {
  bool acted = !withdrawn_ && successes_left_ == 0 && Withdraw();
  for (uint32_t shard = 0; shard < peers_.size() && !from_.paused(); ++shard) {
    const Peer& peer = peers_[shard];
    if (peer.pending || peer.failed || (!gone_ && peer.posted == kMostRequests)) continue;
    Post(shard);
    acted = true;
  }
  return acted;
}

// Returns false if it cannot be done now.
bool SharedRegion::Withdraw() {
  if (kind_ == ShardCase::kInvalidated) {
    const uint64_t shard = world_.dice.Below(peers_.size());
    Peer& peer = peers_[shard];
    if (from_.paused() || std::exchange(peer.pending, true)) return false;
    world_.journal.ExpectOk(
        peer.requester.Send({}, {.id = shard, .invalidate_key = target_->remote().key}));
  } else {
    if (to_.paused()) return false;
    target_->DestroyRegion();
    OnGone();
  }
  withdrawn_ = true;
  return true;
}

void SharedRegion::OnGone() {
  world_.journal.Trace("shared region: it has gone");
  gone_ = true;
  world_.graveyard.Retire(target_, contents_.size());
}

void SharedRegion::Post(uint32_t shard) {
  Peer& peer = peers_[shard];
  ++peer.posted;
  peer.pending = true;
  peer.must_fail = gone_;
  ++world_.tally.requests;
  QueuePair& qp = peer.requester;
  world_.journal.ExpectOk(sends() ? qp.Send(source_->pieces(), {.id = shard})
                                  : qp.Write(source_->pieces(), target_->remote(), {.id = shard}));
}

size_t SharedRegion::Collect() {
  if (done()) return 0;
  size_t count = 0;
  Completion completion;
  for (; !to_.paused() && receive_cq_.Poll({&completion, 1}).value() == 1; ++count) {
    OnReceiveCompletion(completion);
  }
  for (; !from_.paused() && request_cq_.Poll({&completion, 1}).value() == 1; ++count) {
    OnRequestCompletion(completion);
  }
  return count;
}

void SharedRegion::OnRequestCompletion(const Completion& completion) {
  Journal& journal = world_.journal;
  if (journal.tracing()) journal.Trace("shared region: " + Describe(completion));
  Peer& peer = peers_.at(completion.id);
  peer.pending = false;
  peer.failed = !completion.ok();
  const bool has_bytes = sends() || completion.operation == Operation::kWrite;
  const CompletionStatus refusal =
      sends() ? CompletionStatus::kRemoteOperationError : CompletionStatus::kRemoteAccessError;
  if (peer.failed ? !withdrawn_ || !has_bytes || completion.status != refusal : peer.must_fail) {
    return journal.Fail("shared region: an unexpected " + Describe(completion));
  }
  if (peer.failed) {
    if (ShardOf(peer.responder.number()) != 0) world_.tally.Count(kind_);
    return;
  }
  if (successes_left_ > 0) --successes_left_;
  if (has_bytes && !gone_ && !target_->StartsWith(contents_)) {
    journal.Fail("shared region: no bytes came with the " + Describe(completion));
  }
}

void SharedRegion::OnReceiveCompletion(const Completion& completion) {
  if (completion.invalidated_key == target_->remote().key) return OnGone();
  if (!sends() || (!completion.ok() && !gone_)) {
    world_.journal.Fail("shared region: an unexpected " + Describe(completion));
  }
}

}  // namespace metaroce::simulation
