#include "bench/perf/streams.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "bench/perf/encoding.h"
#include "bench/perf/served.h"

namespace metaroce::bench {
namespace {

constexpr Duration kFirstAnswerTimeout = std::chrono::seconds(8);

// Slots are aligned, and the device's thread changes a counter atomically.
std::atomic_ref<uint64_t> WordOf(std::span<std::byte> slot) {
  return std::atomic_ref<uint64_t>(*reinterpret_cast<uint64_t*>(slot.data()));
}

// The last byte of a write that is polled for. It is never what a fresh slot holds.
std::byte MarkOf(uint64_t message) { return static_cast<std::byte>(message % 128); }
static_assert(Slots::kGuard >= std::byte{128});

}  // namespace

Streams::Streams(Device& device, const ThreadPlan& part, Role role)
    : device_(device),
      thread_(part.thread),
      first_qp_(part.first_qp),
      parameters_(part.parameters),
      plan_(part.plan),
      role_(role),
      domain_(device.CreateProtectionDomain()) {}

absl::Status Streams::Open(Control& control) {
  METAROCE_ASSIGN_OR_RETURN(cq_, device_.CreateCompletionQueue({.shard = thread_}));
  for (uint32_t qp = 0; qp < parameters_.qps; ++qp) {
    METAROCE_ASSIGN_OR_RETURN(QueuePair pair,
                              ConnectQueuePair(control, plan_.depth, plan_.receive_depth));
    streams_.push_back({std::move(pair)});
  }

  METAROCE_RETURN_IF_ERROR(parameters_.fetches() ? PrepareToFetch() : PrepareToPush());

  const Buffers& exposed = parameters_.fetches() ? *source_ : *target_;
  control.Send(Message::kBuffer, Encode(exposed.region.remote()));
  METAROCE_ASSIGN_OR_RETURN(const std::string buffer, control.Expect(Message::kBuffer));
  METAROCE_ASSIGN_OR_RETURN(remote_, DecodeBuffer(buffer));
  return absl::OkStatus();
}

absl::StatusOr<QueuePair> Streams::ConnectQueuePair(Control& control, uint32_t depth,
                                                    uint32_t receive_depth) {
  TransportConfig transport = device_.config().transport;
  transport.mtu = parameters_.mtu.value_or(transport.mtu);
  if (fails_fast_ && streams_.empty()) transport.timeout = kFirstAnswerTimeout;
  if (parameters_.max_reads) {
    transport.max_reads = *parameters_.max_reads;
    transport.max_responses = std::max(transport.max_responses, transport.max_reads);
  }
  const QueuePairOptions options = {
      .send_depth = depth, .receive_depth = receive_depth, .transport = transport};
  METAROCE_ASSIGN_OR_RETURN(QueuePair pair, domain_.CreateQueuePair(cq(), options));
  control.Send(Message::kAddress, pair.address().Serialize());
  METAROCE_ASSIGN_OR_RETURN(const std::string bytes, control.Expect(Message::kAddress));
  METAROCE_ASSIGN_OR_RETURN(const Address address, Address::Parse(bytes));
  METAROCE_RETURN_IF_ERROR(pair.Connect(address));
  peer_shard_ = address.qp_number >> 16;
  const TransportConfig in_effect = pair.config();  // A profile may have changed it.
  max_reads_ = std::min<uint32_t>(in_effect.max_reads, address.max_responses);
  longest_timeout_ = std::max(in_effect.timeout, in_effect.hrnr_timeout);
  if (fails_fast_) longest_timeout_ = std::max(longest_timeout_, TransportConfig().timeout);
  return pair;
}

// `timeout` is fixed once a QP has connected, but `ack_timeout` can lengthen it.
void Streams::RestoreTimeoutIfAnswered() {
  if (!fails_fast_ || device_.counters().acks_received == 0) return;
  fails_fast_ = false;
  QueuePair& qp = streams_.front().qp;
  const TransportConfig config = qp.config();
  if (config.timeout != kFirstAnswerTimeout) return;  // A profile has its own.
  const Duration each_try = TransportConfig().timeout / (config.retry_count + 1);
  qp.Adjust({.ack_timeout = std::max(config.ack_timeout, each_try)}).IgnoreError();
}

absl::Status Streams::Post(uint32_t qp, uint64_t count) {
  Stream& stream = streams_[qp];
  while (count > 0) {
    const std::span<WorkRequest> list =
        std::span(list_).first(std::min<uint64_t>(count, list_.size()));
    count -= list.size();
    posted_ += list.size();
    for (WorkRequest& request : list) {
      request.options = {.id = Event{Event::Kind::kSent, qp}.id(), .more = count > 0};
      const uint64_t message = stream.posted++;
      parameters_.fetches() ? DescribeFetch(qp, message, request)
                            : DescribePush(qp, message, request);
    }
    METAROCE_RETURN_IF_ERROR(stream.qp.Post(list));
  }
  return absl::OkStatus();
}

void Streams::DescribePush(uint32_t qp, uint64_t message, WorkRequest& request) {
  const size_t slot = SlotOf(qp, message);
  if (parameters_.verify) PatternOf(role_, qp, message).Fill(source_->slots[slot]);
  if (arrival_ == Arrival::kLastByte) source_->slots[slot].back() = MarkOf(message);
  request.local = (*source_)[slot];
  request.operation = parameters_.test->verb == Verb::kSend ? Operation::kSend : Operation::kWrite;
  if (request.operation == Operation::kSend) return;
  if (arrival_ == Arrival::kCompletion) request.options.immediate = static_cast<uint32_t>(message);
  // The peer's slots have the same offsets as ours.
  request.remote = remote_.Slice(source_->slots.Offset(slot), plan_.size);
}

void Streams::DescribeFetch(uint32_t qp, uint64_t message, WorkRequest& request) {
  request.local = (*target_)[SlotOf(qp, message)];
  const bool reads = parameters_.test->verb == Verb::kRead;
  const size_t offset = reads && parameters_.verify ? ReadOffset(message) : 0;
  request.remote = remote_.Slice(source_->slots.Offset(qp % plan_.slots) + offset, plan_.size);
  if (reads) {
    request.operation = Operation::kRead;
  } else if (parameters_.compare_swap) {
    request.operation = Operation::kCompareSwap;
    request.compare = CounterBefore(StreamOf(Opposite(role_), qp), message);
    request.swap_or_add = request.compare + 1;
  } else {
    request.operation = Operation::kFetchAdd;
    request.swap_or_add = 1;
  }
}

absl::Status Streams::Complete(const Completion& completion) {
  const Event event = Event::Of(completion);
  Stream& stream = streams_[event.qp];
  if (event.kind == Event::Kind::kSent) {
    METAROCE_RETURN_IF_ERROR(completion.cause);
    if (parameters_.verify && parameters_.fetches()) {
      METAROCE_RETURN_IF_ERROR(
          CheckSlot(event.qp, stream.completed, SlotOf(event.qp, stream.completed)));
    }
    ++stream.completed;
    ++completed_;
    return absl::OkStatus();
  }
  if (absl::Status status = CheckArrival(event.qp, completion); !status.ok()) {
    ++wrong_;
    return status;
  }
  ++arrived_;
  return PostReceive(event.qp, stream.arrived++ + plan_.receive_depth);
}

bool Streams::TakeByLastByte(uint32_t qp) {
  Stream& stream = streams_[qp];
  const std::atomic_ref<std::byte> last(target_->slots[SlotOf(qp, stream.arrived)].back());
  if (last.load(std::memory_order_acquire) != MarkOf(stream.arrived)) return false;
  ++stream.arrived;
  ++arrived_;
  return true;
}

absl::Status Streams::CheckAtEnd(uint64_t peer_sent) {
  if (!parameters_.verify) return absl::OkStatus();
  absl::Status status = CheckLastArrivals();
  if (parameters_.test->verb == Verb::kAtomic) status.Update(CheckCounters(peer_sent));
  if (!status.ok()) ++wrong_;
  return status;
}

void Streams::Record(Tally& tally) const {
  tally.completed += completed_;
  tally.failed += posted_ - completed_ + wrong_;
  if (parameters_.verify) tally.checked += parameters_.fetches() ? completed_ : arrived_;
}

absl::StatusOr<std::unique_ptr<Streams::Buffers>> Streams::MakeBuffers(size_t count, size_t size,
                                                                       Access access) {
  METAROCE_ASSIGN_OR_RETURN(Slots slots, Slots::Allocate(count, size));
  const std::span<std::byte> memory = slots.memory();
  METAROCE_ASSIGN_OR_RETURN(MemoryRegion region, domain_.Register(memory, access));
  return std::make_unique<Buffers>(Buffers{std::move(slots), std::move(region)});
}

absl::Status Streams::PrepareToPush() {
  if (parameters_.test->verb == Verb::kSend || parameters_.verify) {
    arrival_ = Arrival::kCompletion;
  } else if (parameters_.latency()) {
    arrival_ = plan_.size <= mtu() ? Arrival::kLastByte : Arrival::kCompletion;
  }
  const bool receives = parameters_.Sends(Opposite(role_));
  METAROCE_ASSIGN_OR_RETURN(source_, MakeBuffers(parameters_.Sends(role_) ? plan_.slots : 0,
                                                 plan_.size, Access::kLocalRead));
  METAROCE_ASSIGN_OR_RETURN(target_, MakeBuffers(receives ? plan_.slots : 0, plan_.size,
                                                 Access::kLocalWrite | Access::kRemoteWrite));
  return receives ? PrepareToReceive() : absl::OkStatus();
}

absl::Status Streams::PrepareToFetch() {
  const bool atomic = parameters_.test->verb == Verb::kAtomic;
  const bool slides = parameters_.verify && !atomic;
  const uint32_t served = parameters_.Sends(Opposite(role_)) ? plan_.slots / plan_.ring : 0;
  METAROCE_ASSIGN_OR_RETURN(
      source_,
      MakeBuffers(served, plan_.size + (slides ? kReadSlackBytes : 0),
                  atomic ? Access::kLocalWrite | Access::kRemoteAtomic : Access::kRemoteRead));
  METAROCE_ASSIGN_OR_RETURN(target_, MakeBuffers(parameters_.Sends(role_) ? plan_.slots : 0,
                                                 plan_.size, Access::kLocalWrite));

  for (uint32_t qp = 0; qp < served; ++qp) {
    if (atomic) WordOf(source_->slots[qp]).store(CounterBefore(StreamOf(role_, qp), 0));
    if (slides) ServedPattern(StreamOf(role_, qp)).Fill(source_->slots[qp]);
  }
  // As if the ring had gone round already, so that no first read is right by chance.
  for (size_t slot = 0; slides && slot < target_->slots.count(); ++slot) {
    ReadPattern(StreamOf(Opposite(role_), slot / plan_.ring),
                kReadPositions + slot % plan_.ring - plan_.ring)
        .Fill(target_->slots[slot]);
  }
  return absl::OkStatus();
}

absl::Status Streams::PrepareToReceive() {
  if (arrival_ != Arrival::kCompletion) return absl::OkStatus();
  for (uint32_t qp = 0; qp < parameters_.qps; ++qp) {
    for (uint64_t message = 0; message < plan_.receive_depth; ++message) {
      // As if the ring had gone round already, so that no first message is right by chance.
      if (parameters_.verify) {
        PatternOf(Opposite(role_), qp, message - plan_.ring)
            .Fill(target_->slots[SlotOf(qp, message)]);
      }
      METAROCE_RETURN_IF_ERROR(PostReceive(qp, message));
    }
  }
  return absl::OkStatus();
}

absl::Status Streams::PostReceive(uint32_t qp, uint64_t message) {
  const LocalBuffer into =
      parameters_.test->verb == Verb::kSend ? (*target_)[SlotOf(qp, message)] : LocalBuffer{};
  return streams_[qp].qp.Receive(into, {.id = Event{Event::Kind::kArrived, qp}.id()});
}

absl::Status Streams::CheckArrival(uint32_t qp, const Completion& completion) const {
  METAROCE_RETURN_IF_ERROR(completion.cause);
  const uint64_t message = streams_[qp].arrived;
  if (completion.bytes != plan_.size) {
    return Wrong(qp, message,
                 absl::StrCat("it has ", completion.bytes, " bytes, not ", plan_.size));
  }
  if (parameters_.test->verb == Verb::kWrite &&
      completion.immediate != static_cast<uint32_t>(message)) {
    return Wrong(qp, message, "its immediate is not its number");
  }
  return parameters_.verify ? CheckSlot(qp, message, SlotOf(qp, message)) : absl::OkStatus();
}

absl::Status Streams::CheckSlot(uint32_t qp, uint64_t message, size_t slot) const {
  METAROCE_RETURN_IF_ERROR(parameters_.test->verb == Verb::kAtomic
                               ? CheckOriginal(qp, message, slot)
                               : CheckBytes(qp, message, slot));
  const absl::Status guards = target_->slots.CheckGuards(slot);
  return guards.ok() ? guards : Wrong(qp, message, std::string(guards.message()));
}

absl::Status Streams::CheckBytes(uint32_t qp, uint64_t message, size_t slot) const {
  const uint64_t stream = StreamOf(Opposite(role_), qp);
  const Pattern pattern =
      parameters_.fetches() ? ReadPattern(stream, message) : Pattern(stream, message);
  if (const std::optional<Mismatch> wrong = pattern.FirstMismatch(target_->slots[slot])) {
    return Wrong(
        qp, message,
        absl::StrCat("byte ", wrong->offset, " of ", plan_.size, " is 0x",
                     absl::Hex(static_cast<uint8_t>(wrong->found), absl::kZeroPad2), ", not 0x",
                     absl::Hex(static_cast<uint8_t>(wrong->expected), absl::kZeroPad2)));
  }
  return absl::OkStatus();
}

absl::Status Streams::CheckOriginal(uint32_t qp, uint64_t message, size_t slot) const {
  const uint64_t expected = CounterBefore(StreamOf(Opposite(role_), qp), message);
  const uint64_t found = WordOf(target_->slots[slot]).load();
  if (found == expected) return absl::OkStatus();
  return Wrong(qp, message,
               absl::StrCat("it returned 0x", absl::Hex(found), ", not 0x", absl::Hex(expected)));
}

absl::Status Streams::CheckLastArrivals() const {
  for (uint32_t qp = 0; qp < parameters_.qps && target_->slots.count() > 0; ++qp) {
    const uint64_t count = parameters_.fetches() ? streams_[qp].completed : streams_[qp].arrived;
    for (uint64_t next = count; next < count + plan_.ring; ++next) {
      if (parameters_.fetches() && next < plan_.ring) continue;  // Its slot was never used.
      if (absl::Status status = CheckSlot(qp, next - plan_.ring, SlotOf(qp, next)); !status.ok()) {
        return absl::DataLossError(absl::StrCat("after its completion, ", status.message()));
      }
    }
  }
  return absl::OkStatus();
}

// The peer has checked what each atomic returned, so only a QP's last could still be wrong.
absl::Status Streams::CheckCounters(uint64_t peer_sent) const {
  uint64_t counted = 0;
  for (uint32_t qp = 0; qp < source_->slots.count(); ++qp) {
    METAROCE_RETURN_IF_ERROR(source_->slots.CheckGuards(qp));
    counted += WordOf(source_->slots[qp]).load() - CounterBefore(StreamOf(role_, qp), 0);
  }
  if (counted == peer_sent) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("the counters rose by ", counted, " in all, after ", peer_sent, " atomics"));
}

absl::Status Streams::Wrong(uint32_t qp, uint64_t message, const std::string& how) const {
  return absl::DataLossError(
      absl::StrCat("message ", message, " on QP ", first_qp_ + qp, " is wrong: ", how));
}

size_t Streams::SlotOf(uint32_t qp, uint64_t message) const {
  return parameters_.verify ? size_t{qp} * plan_.ring + message % plan_.ring : qp % plan_.slots;
}

}  // namespace metaroce::bench
