#include "bench/perf/streams.h"

#include <atomic>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "bench/perf/encoding.h"

namespace metaroce::bench {
namespace {

Pattern PatternOf(Role sender, uint32_t qp, uint64_t message) {
  return {uint64_t{qp} * 2 + static_cast<uint64_t>(sender), message};
}

// The last byte of a write that is polled for. It is never what a fresh slot holds.
std::byte MarkOf(uint64_t message) { return static_cast<std::byte>(message % 128); }
static_assert(Slots::kGuard >= std::byte{128});

absl::Status Wrong(uint32_t qp, uint64_t message, const std::string& how) {
  return absl::DataLossError(absl::StrCat("message ", message, " on QP ", qp, " is wrong: ", how));
}

}  // namespace

Streams::Streams(Device& device, const Parameters& parameters, const Plan& plan, Role role)
    : device_(device),
      parameters_(parameters),
      plan_(plan),
      role_(role),
      domain_(device.CreateProtectionDomain()) {}

absl::Status Streams::Open(Control& control) {
  METAROCE_ASSIGN_OR_RETURN(cq_, device_.CreateCompletionQueue());
  for (uint32_t qp = 0; qp < parameters_.qps; ++qp) {
    METAROCE_ASSIGN_OR_RETURN(QueuePair pair,
                              ConnectQueuePair(control, plan_.depth, plan_.receive_depth));
    streams_.push_back({std::move(pair)});
  }

  if (parameters_.test->verb.two_sided || parameters_.verify) {
    arrival_ = Arrival::kCompletion;
  } else if (parameters_.latency()) {
    arrival_ = plan_.size <= mtu() ? Arrival::kLastByte : Arrival::kCompletion;
  }

  const bool receives = parameters_.Sends(Opposite(role_));
  METAROCE_ASSIGN_OR_RETURN(source_, MakeBuffers(parameters_.Sends(role_), Access::kLocalRead));
  METAROCE_ASSIGN_OR_RETURN(target_,
                            MakeBuffers(receives, Access::kLocalWrite | Access::kRemoteWrite));
  if (receives) METAROCE_RETURN_IF_ERROR(PrepareToReceive());

  control.Send(Message::kBuffer, Encode(target_->region.remote()));
  METAROCE_ASSIGN_OR_RETURN(const std::string buffer, control.Expect(Message::kBuffer));
  METAROCE_ASSIGN_OR_RETURN(remote_, DecodeBuffer(buffer));
  return absl::OkStatus();
}

absl::StatusOr<QueuePair> Streams::ConnectQueuePair(Control& control, uint32_t depth,
                                                    uint32_t receive_depth) {
  TransportConfig transport = device_.config().transport;
  transport.mtu = parameters_.mtu.value_or(transport.mtu);
  const QueuePairOptions options = {
      .send_depth = depth, .receive_depth = receive_depth, .transport = transport};
  METAROCE_ASSIGN_OR_RETURN(QueuePair pair, domain_.CreateQueuePair(cq(), options));
  control.Send(Message::kAddress, pair.address().Serialize());
  METAROCE_ASSIGN_OR_RETURN(const std::string bytes, control.Expect(Message::kAddress));
  METAROCE_ASSIGN_OR_RETURN(const Address address, Address::Parse(bytes));
  METAROCE_RETURN_IF_ERROR(pair.Connect(address));
  return pair;
}

absl::Status Streams::Post(uint32_t qp, bool more) {
  Stream& stream = streams_[qp];
  const size_t slot = SlotOf(qp, stream.posted);
  if (parameters_.verify) PatternOf(role_, qp, stream.posted).Fill(source_->slots[slot]);
  if (arrival_ == Arrival::kLastByte) source_->slots[slot].back() = MarkOf(stream.posted);

  const Verb& verb = parameters_.test->verb;
  RequestOptions options = {.id = Event{Event::Kind::kSent, qp}.id(), .more = more};
  if (arrival_ == Arrival::kCompletion && !verb.two_sided) {
    options.immediate = static_cast<uint32_t>(stream.posted);
  }
  // The peer's slots lie as ours do.
  const RemoteBuffer remote = remote_.Slice(source_->slots.Offset(slot), plan_.size);
  ++stream.posted;
  ++posted_;
  return verb.post(stream.qp, (*source_)[slot], remote, options);
}

absl::Status Streams::Complete(const Completion& completion) {
  const Event event = Event::Of(completion);
  Stream& stream = streams_[event.qp];
  if (event.kind == Event::Kind::kSent) {
    METAROCE_RETURN_IF_ERROR(completion.cause);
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

absl::Status Streams::CheckAtRest() {
  if (!parameters_.verify || target_->slots.count() == 0) return absl::OkStatus();
  for (uint32_t qp = 0; qp < parameters_.qps; ++qp) {
    const uint64_t arrived = streams_[qp].arrived;
    for (uint64_t next = arrived; next < arrived + plan_.ring; ++next) {
      if (absl::Status status = CheckSlot(qp, next - plan_.ring, SlotOf(qp, next)); !status.ok()) {
        ++wrong_;
        return absl::DataLossError(absl::StrCat("after its completion, ", status.message()));
      }
    }
  }
  return absl::OkStatus();
}

void Streams::Record(Tally& tally) const {
  tally.completed = completed_;
  tally.failed = posted_ - completed_ + wrong_;
  tally.checked = parameters_.verify ? arrived_ : 0;
}

absl::StatusOr<std::unique_ptr<Streams::Buffers>> Streams::MakeBuffers(bool needed, Access access) {
  METAROCE_ASSIGN_OR_RETURN(Slots slots, Slots::Allocate(needed ? plan_.slots : 0, plan_.size));
  const std::span<std::byte> memory = slots.memory();
  METAROCE_ASSIGN_OR_RETURN(MemoryRegion region, domain_.Register(memory, access));
  return std::make_unique<Buffers>(Buffers{std::move(slots), std::move(region)});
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
      parameters_.test->verb.two_sided ? (*target_)[SlotOf(qp, message)] : LocalBuffer{};
  return streams_[qp].qp.Receive(into, {.id = Event{Event::Kind::kArrived, qp}.id()});
}

absl::Status Streams::CheckArrival(uint32_t qp, const Completion& completion) const {
  METAROCE_RETURN_IF_ERROR(completion.cause);
  const uint64_t message = streams_[qp].arrived;
  if (completion.bytes != plan_.size) {
    return Wrong(qp, message,
                 absl::StrCat("it has ", completion.bytes, " bytes, not ", plan_.size));
  }
  if (!parameters_.test->verb.two_sided && completion.immediate != static_cast<uint32_t>(message)) {
    return Wrong(qp, message, "its immediate is not its number");
  }
  return parameters_.verify ? CheckSlot(qp, message, SlotOf(qp, message)) : absl::OkStatus();
}

absl::Status Streams::CheckSlot(uint32_t qp, uint64_t message, size_t slot) const {
  const Pattern pattern = PatternOf(Opposite(role_), qp, message);
  if (const std::optional<Mismatch> wrong = pattern.FirstMismatch(target_->slots[slot])) {
    return Wrong(
        qp, message,
        absl::StrCat("byte ", wrong->offset, " of ", plan_.size, " is 0x",
                     absl::Hex(static_cast<uint8_t>(wrong->found), absl::kZeroPad2), ", not 0x",
                     absl::Hex(static_cast<uint8_t>(wrong->expected), absl::kZeroPad2)));
  }
  const absl::Status guards = target_->slots.CheckGuards(slot);
  return guards.ok() ? guards : Wrong(qp, message, std::string(guards.message()));
}

size_t Streams::SlotOf(uint32_t qp, uint64_t message) const {
  return parameters_.verify ? size_t{qp} * plan_.ring + message % plan_.ring : qp % plan_.slots;
}

}  // namespace metaroce::bench
