#include "tests/simulation/host.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "tests/simulation/erratic.h"

namespace metaroce::simulation {

Host::Host(SimNetwork& network, size_t number, const Scenario& scenario, Journal& journal,
           Tally& tally, uint64_t seed)
    : network_(network),
      number_(number),
      scenario_(scenario),
      plan_(scenario.work),
      journal_(journal),
      tally_(tally),
      seed_(seed) {
  Start(false);
}

void Host::Start(bool again) {
  Config config = {.link_gbps = scenario_.link_gbps[number_]};
  config.psp_key_file = scenario_.psp_key_file;
  config.threads = shards();
  const std::map<std::string, ControllerFactory> controllers = {
      {kErratic, ErraticControllers(journal_, seed_)}};
  Device device = (again ? network_.ReopenDevice(number_, config, controllers)
                         : network_.AddDevice(config, controllers))
                      .value();
  const std::vector<PlaneState> planes = device.plane_states();
  for (size_t plane = 0; plane < planes.size(); ++plane) port_down_[plane] = !planes[plane].up;
  reported_ = {};

  std::vector<CompletionQueue> cqs;
  for (uint32_t shard = 0; shard < shards(); ++shard) {
    CompletionQueueOptions options = {.shard = shard};
    if (plan_.tight_cq) options.capacity = scenario_.QueueEntriesAt(number_, shard);
    cqs.push_back(device.CreateCompletionQueue(options).value());
  }
  ProtectionDomain domain = device.CreateProtectionDomain();
  SharedReceiveQueue shared =
      domain.CreateSharedReceiveQueue({.depth = plan_.shared_receives}).value();
  process_ = {std::move(device), std::move(domain), std::move(cqs), std::move(shared)};
}

void Host::Stop(Dice& dice, Graveyard& graveyard) {
  journal_.Trace(absl::StrFormat("host %d stops", number_));
  CloseSharedQueue(dice, graveyard);
  shared_receives_.pending.clear();
  for (const std::weak_ptr<Block>& block : process_->blocks) {
    if (const BlockPtr alive = block.lock()) alive->DestroyRegion();
  }
  process_.reset();
}

BlockPtr Host::NewBlock(size_t size, size_t pieces, Dice& dice) {
  BlockPtr block = std::make_shared<Block>(domain(), size, pieces, dice);
  if (plan_.restart > 0) process_->blocks.emplace_back(block);
  return block;
}

void Host::PauseUntil(Time time) {
  journal_.Trace(absl::StrFormat("host %d pauses", number_));
  paused_until_ = time;
  network_.SetPaused(number_, true);
}

void Host::ResumeIfDue() {
  if (network_.now() < paused_until_) return;
  journal_.Trace(absl::StrFormat("host %d resumes", number_));
  paused_until_ = kNever;
  network_.SetPaused(number_, false);
}

void Host::Attach(uint32_t qp_number, uint8_t tag, Model& outbound, Model& inbound) {
  tags_[{qp_number, tag}] = {&outbound, &inbound};
}

const Host::Streams* Host::Find(uint32_t qp_number, uint8_t tag) {
  const auto found = tags_.find({qp_number, tag});
  if (found != tags_.end()) return &found->second;
  journal_.Fail(absl::StrFormat("host %d heard of tag %d of QP %d, which it does not have", number_,
                                tag, qp_number));
  return nullptr;
}

size_t Host::Collect() {
  size_t total = 0;
  for (uint32_t shard = 0; shard < shards(); ++shard) total += Collect(shard);
  return total;
}

size_t Host::Collect(uint32_t shard) {
  size_t total = 0;
  for (size_t count = batch_.size(); count == batch_.size(); total += count) {
    const absl::StatusOr<size_t> polled = cq(shard).Poll(batch_);
    journal_.ExpectOk(polled.status());
    count = polled.value_or(0);
    for (const Completion& completion : std::span(batch_.data(), count)) {
      const Streams* streams = Find(completion.qp_number, completion.tag);
      if (streams == nullptr) continue;
      const bool receive = completion.operation >= Operation::kReceive;
      Model& model = receive ? *streams->inbound : *streams->outbound;
      if (journal_.tracing()) journal_.Trace(model.options().name + ": " + Describe(completion));
      if (completion.ok() != completion.cause.ok()) {
        journal_.Fail("status and cause disagree in the " + Describe(completion));
      }
      if (completion.ok()) CountShardCases(completion, shard, model);
      receive ? model.OnReceiveCompletion(completion) : model.OnRequestCompletion(completion);
    }
  }
  return total;
}

void Host::CountShardCases(const Completion& completion, uint32_t cq_shard, const Model& model) {
  const bool receive = completion.operation >= Operation::kReceive;
  const uint32_t shard = ShardOf(completion.qp_number);
  if (shard != cq_shard) tally_.Count(receive ? ShardCase::kReceiveCq : ShardCase::kTagCq);
  if (receive && model.options().shared_receives != nullptr &&
      std::exchange(shard_of_shared_receive_, shard).value_or(shard) != shard) {
    tally_.Count(ShardCase::kSharedReceives);
  }
}

void Host::OnPortEvent(const AsyncEvent& event) {
  const bool down = event.kind == EventKind::kPortDown;
  if (std::exchange(port_down_[event.plane], down) != down) return;
  journal_.Fail(absl::StrFormat("host %d: a %s that changes nothing on plane %d", number_,
                                std::string(Name(event.kind)), event.plane));
}

void Host::CollectEvents() {
  while (const std::optional<AsyncEvent> event = device().PollEvent()) {
    if (event->kind == EventKind::kPortDown || event->kind == EventKind::kPortUp) {
      OnPortEvent(*event);
      continue;
    }
    if (event->kind == EventKind::kTagError && may_fail_.contains(event->qp_number)) continue;
    const Streams* streams = Find(event->qp_number, event->tag);
    if (streams == nullptr) continue;
    const Model& model = *streams->inbound;
    const bool expected = event->kind == EventKind::kTagError
                              ? model.doomed() || model.disturbed()
                              : event->kind == EventKind::kQueuePairError && model.disturbed();
    if (!expected) {
      journal_.Fail(absl::StrFormat("%s: an unexpected %s: %s", model.options().name,
                                    std::string(Name(event->kind)), event->cause.message()));
    }
  }
}

void Host::Report() {
  using Words = std::array<uint64_t, sizeof(Counters) / sizeof(uint64_t)>;
  const auto before = std::bit_cast<Words>(std::exchange(reported_, device().counters()));
  if (!std::ranges::equal(before, std::bit_cast<Words>(reported_), std::less_equal())) {
    journal_.Fail(absl::StrFormat("host %d: a counter fell", number_));
  }
  static_cast<void>(device().controller_counters());
}

void Host::PostSharedReceives(Dice& dice) {
  while (shared_receives_.pending.size() < plan_.shared_receives) {
    const Receive receive = {NewBlock(plan_.shared_receive_bytes, dice.Spread(1, 3), dice),
                             dice.Chance(plan_.completion_fence)};
    const uint64_t id = shared_receives_.posted++;
    journal_.ExpectOk(
        shared_queue().Receive(receive.buffer->pieces(), {id, receive.completion_fence}));
    shared_receives_.pending[id] = receive;
  }
}

void Host::CloseSharedQueue(Dice& dice, Graveyard& graveyard) {
  PostSharedReceives(dice);
  if (shared_queue().Receive({}).ok()) {
    journal_.Fail(absl::StrFormat("host %d: a shared receive was drawn and lost", number_));
  }
  for (const auto& entry : shared_receives_.pending) graveyard.Retire(entry.second.buffer, 0);
}

}  // namespace metaroce::simulation
