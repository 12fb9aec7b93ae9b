#include "lib/sim/scenario/workload.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/sim/scenario/footprint.h"

namespace metaroce::scenario {
namespace {

// What a host keeps posted and unsent, over all its streams. Each has a message at the least.
constexpr size_t kBacklogBytes = size_t{1} << 20;

}  // namespace

absl::StatusOr<std::unique_ptr<Workload>> Workload::Open(SimNetwork& network,
                                                         const Scenario& scenario,
                                                         const std::vector<StreamPlan>& plans,
                                                         const Controllers& controllers) {
  METAROCE_ASSIGN_OR_RETURN(const PoolSize size, FitRun(scenario, plans));
  METAROCE_ASSIGN_OR_RETURN(MessagePool pool, MessagePool::Create(size.slots, size.slot_bytes));
  std::unique_ptr<Workload> workload(
      new Workload(network, std::move(pool), size.slots - kOwnSlots * plans.size()));
  for (size_t host = 0; host < scenario.hosts; ++host) {
    METAROCE_RETURN_IF_ERROR(workload->AddHost(scenario.config, controllers));
  }
  METAROCE_RETURN_IF_ERROR(workload->Connect(scenario, plans));
  return workload;
}

absl::Status Workload::AddHost(const Config& config, const Controllers& controllers) {
  METAROCE_ASSIGN_OR_RETURN(Device device, network_.AddDevice(config, controllers));
  ProtectionDomain domain = device.CreateProtectionDomain();
  METAROCE_ASSIGN_OR_RETURN(CompletionQueue cq,
                            device.CreateCompletionQueue({.capacity = 1U << 30}));
  METAROCE_ASSIGN_OR_RETURN(MemoryRegion source, domain.Register(pool_.source()));
  METAROCE_ASSIGN_OR_RETURN(
      MemoryRegion target,
      domain.Register(pool_.target(), Access::kLocalWrite | Access::kRemoteWrite));
  network_.SetProgram(hosts_.size(), [this, host = hosts_.size()] { Serve(hosts_[host]); });
  hosts_.push_back(
      {std::move(device), std::move(domain), std::move(cq), std::move(source), std::move(target)});
  return absl::OkStatus();
}

absl::Status Workload::Connect(const Scenario& scenario, const std::vector<StreamPlan>& plans) {
  // Completions out of order free their memory while an earlier message waits for a retransmission.
  // A ring must pass its slices on in order.
  const auto create = [&](const StreamPlan& plan, size_t host) {
    return hosts_[host].domain.CreateQueuePair(
        hosts_[host].cq, {.send_depth = kDepth,
                          .receive_depth = kDepth,
                          .unordered_requests = !plan.upstream,
                          .unordered_receives = !plan.upstream,
                          .transport = scenario.traffic[plan.traffic].transport});
  };
  for (const StreamPlan& plan : plans) {
    METAROCE_ASSIGN_OR_RETURN(QueuePair sender, create(plan, plan.from));
    const size_t index = streams_.size();
    hosts_[plan.from].outbound.push_back(index);
    streams_.push_back({plan, std::move(sender)});
    Stream& stream = streams_.back();
    METAROCE_ASSIGN_OR_RETURN(stream.receiver, create(plan, plan.to));
    METAROCE_RETURN_IF_ERROR(stream.sender.Connect(stream.receiver->address()));
    METAROCE_RETURN_IF_ERROR(stream.receiver->Connect(stream.sender.address()));
    stream.mtu = stream.sender.mtu();
    hosts_[plan.to].receives = true;
  }
  for (size_t index = 0; index < streams_.size(); ++index) {
    if (const auto upstream = streams_[index].plan.upstream) streams_[*upstream].downstream = index;
  }
  unfinished_ = streams_.size();
  return absl::OkStatus();
}

void Workload::Start(size_t stream) {
  streams_[stream].posting = true;
  TopUp(stream);
}

void Workload::Stop(size_t stream) {
  streams_[stream].posting = false;
  NoteProgress(streams_[stream]);
}

uint64_t Workload::PlacedBytes(size_t stream) const {
  uint64_t bytes = 0;
  const Counters counters = streams_[stream].receiver->counters();
  for (const PlaneCounters& plane : counters.planes) bytes += plane.bytes_received;
  return bytes;
}

std::array<uint64_t, kMaxPlanes> Workload::PlacedBytesByPlane() const {
  std::array<uint64_t, kMaxPlanes> bytes = {};
  for (const Host& host : hosts_) {
    if (!host.receives) continue;
    const Counters counters = host.device.counters();
    for (size_t plane = 0; plane < kMaxPlanes; ++plane) {
      bytes[plane] += counters.planes[plane].bytes_received;
    }
  }
  return bytes;
}

// A stream is topped up when it has a completion. That is too late for a window that is opening
// fast, so each call also looks at one of the host's streams in turn.
void Workload::Serve(Host& host) {
  if (host.outbound.empty() && !host.receives) return;
  while (true) {
    // It cannot overflow, since it has the greatest capacity and each call empties it.
    const size_t count = host.cq.Poll(completions_).value_or(0);
    for (size_t i = 0; i < count; ++i) Complete(completions_[i]);
    if (count > 0) continue;
    if (host.outbound.empty() || !TopUp(host.outbound[host.turn++ % host.outbound.size()])) return;
  }
}

void Workload::Complete(const Completion& completion) {
  Stream& stream = streams_[completion.id];
  if (!completion.ok()) {
    if (completion.status != CompletionStatus::kFlushed || errors_ == 0)
      Fail(stream, completion.cause);
    return;
  }
  if (completion.operation == Operation::kWrite) {
    --stream.unacknowledged;
    NoteProgress(stream);
    TopUp(completion.id);
    return;
  }
  const uint32_t slot = completion.immediate.value_or(UINT32_MAX);
  const absl::Status status = pool_.Finish(slot, completion.id, completion.bytes);
  if (!status.ok()) return Fail(stream, status);
  latencies_ns_.Add((network_.now() - posted_at_[slot]).count());
  if (--stream.unreceived >= kOwnSlots) ++shared_slots_;
  stream.received_bytes += completion.bytes;
  NoteProgress(stream);
  if (stream.downstream) TopUp(*stream.downstream);
}

bool Workload::TopUp(size_t index) {
  Stream& stream = streams_[index];
  size_t bytes = NextMessageSize(stream);
  if (bytes == 0) return false;
  const Counters counters = stream.sender.counters();
  const uint64_t sent = counters.data_packets_sent - counters.retransmissions;
  const size_t backlog =
      std::max(stream.plan.message_size, kBacklogBytes / hosts_[stream.plan.from].outbound.size());
  const uint64_t wanted = sent + (backlog + stream.mtu - 1) / stream.mtu;
  const uint64_t before = stream.posted_packets;
  for (; bytes > 0 && stream.posted_packets < wanted; bytes = NextMessageSize(stream)) {
    if ((stream.unreceived >= kOwnSlots && shared_slots_ == 0) ||
        std::max(stream.unreceived, stream.unacknowledged) == kDepth) {
      if (stream.posted_packets <= sent) memory_limited_ = true;
      break;
    }
    if (const absl::Status status = Post(index, bytes); !status.ok()) Fail(stream, status);
  }
  return stream.posted_packets > before;
}

size_t Workload::NextMessageSize(const Stream& stream) const {
  const StreamPlan& plan = stream.plan;
  if (!stream.posting || errors_ > 0) return 0;
  if (plan.bytes == 0) return plan.message_size;
  const size_t bytes = std::min<uint64_t>(plan.message_size, plan.bytes - stream.posted_bytes);
  const bool must_wait = plan.upstream && stream.posted_bytes + bytes >
                                              streams_[*plan.upstream].received_bytes + plan.lead;
  return must_wait ? 0 : bytes;
}

// The receive is posted along with the write, as if the receiver always had enough of them.
absl::Status Workload::Post(size_t index, size_t bytes) {
  Stream& stream = streams_[index];
  const MessagePool::Message message = pool_.Begin(index, bytes);
  if (message.slot >= posted_at_.size()) posted_at_.resize(message.slot + 1);
  posted_at_[message.slot] = network_.now();
  METAROCE_RETURN_IF_ERROR(stream.receiver->Receive({}, {.id = index}));
  METAROCE_RETURN_IF_ERROR(stream.sender.Write(
      hosts_[stream.plan.from].source.Slice(message.source_offset, bytes),
      hosts_[stream.plan.to].target.remote().Slice(message.target_offset, bytes),
      {.id = index, .immediate = message.slot, .more = true}));
  ++stream.unacknowledged;
  if (stream.unreceived++ >= kOwnSlots) --shared_slots_;
  stream.posted_bytes += bytes;
  stream.posted_packets += (bytes + stream.mtu - 1) / stream.mtu;
  if (stream.posted_bytes == stream.plan.bytes) stream.posting = false;
  return absl::OkStatus();
}

void Workload::NoteProgress(Stream& stream) {
  if (stream.posting || stream.unreceived > 0) return;
  if (!stream.received_at) stream.received_at = network_.now();
  if (stream.unacknowledged == 0) --unfinished_;
}

void Workload::Fail(const Stream& stream, const absl::Status& status) {
  ++errors_;
  first_error_.Update(
      From(absl::StrCat("host ", stream.plan.from, " to host ", stream.plan.to), status));
}

}  // namespace metaroce::scenario
