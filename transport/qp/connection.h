#ifndef METAROCE_TRANSPORT_QP_CONNECTION_H_
#define METAROCE_TRANSPORT_QP_CONNECTION_H_

#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "base/status.h"
#include "metaroce/address.h"
#include "metaroce/provider.h"
#include "transport/message/tag_set.h"
#include "transport/qp/advertiser.h"
#include "transport/qp/connection_context.h"
#include "transport/qp/handshake.h"
#include "transport/qp/keepalive.h"
#include "transport/qp/pinger.h"
#include "transport/qp/receiver.h"
#include "transport/qp/transmitter.h"
#include "transport/wire/codec.h"

namespace metaroce::transport {

struct ConnectionOptions {
  TransportConfig config = {};
  uint32_t domain = 0;
  std::optional<FirstMessage> first_sent = {};  // Random, unless given.
  bool reuses_number = false;
};

// One queue pair. It coordinates its parts (the tags, Transmitter, Recovery, Receiver, Keepalive,
// Pinger and Handshake), passes each packet and timer to the right one, and keeps the
// state:
//
//   new --Connect--> connected --fatal error, Abort--> failed        any of them --Close--> closed
//
// A failed or closed connection still acknowledges what it had delivered, because the peer may have
// missed that ack.
class Connection {
 public:
  // What is left for the engine to do about a hello.
  enum class HelloOutcome : uint8_t { kNothing, kNotForUs, kJoined, kPeerReplaced };

  // `random` chooses the first MSN, CSN and challenge.
  Connection(EngineContext& engine, QpNumbers numbers, const ConnectionOptions& options,
             uint64_t random);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() = default;

  const ConnectionContext& context() const { return context_; }
  uint32_t number() const { return context_.ours.number; }
  uint32_t mtu() const { return context_.config.mtu; }
  const Counters& counters() const { return context_.counters; }
  Address address() const { return advertiser_.address(); }
  bool has_peer() const { return !context_.peer_planes.empty(); }
  absl::Status error(uint8_t tag) const { return tags_.error(tag); }
  uint32_t send_room(uint8_t tag) const { return tags_.send_room(tag); }
  QueuePairReport Report(Time now) const;

  // `config` replaces the QP's own, except for the settings that its address has told the peer.
  absl::Status Connect(Time now, const Address& peer, const TransportConfig& config);
  absl::Status Discover(Time now, const Contact& peer, const TransportConfig& config);
  // Call whenever it has a new peer, and before it sends. These two must last until Close().
  void Attach(Time now, PeerBudget& budget, PathMtu& path_mtu);
  // Call when a check of that PathMtu has ended.
  void OnPathChecked() {
    handshake_.OnPathChecked();
    FollowHandshake();
  }
  // Takes from `config` what an Adjustment can change.
  void Adjust(const TransportConfig& config, std::optional<Access> remote_access);
  void Abort(const Failure& failure) { Fail(failure, /*report=*/false); }
  // Whether it should fail if the peer's process ends.
  bool WatchesPeer() const {
    return recovery_ && (context_.config.watch_peer || tags_.HasRequests() || tags_.AwaitsPeer());
  }
  bool HeardSince(Time time) const { return keepalive_ && keepalive_->HeardSince(time); }
  bool WasHeardOn(uint8_t plane) const { return (heard_on_ & PortBit(plane)) != 0; }
  void OnPeerEnded(Time now) { Fail(context_.diagnosis.Ended(context_, now, heard_on_ != 0)); }
  // Its tags must be closed or aborted. It may be destroyed once expired() is true.
  void Close(Time now);
  bool closed() const { return state_ == State::kClosed; }
  bool expired(Time now) const { return closed() && now >= linger_until_; }

  absl::Status AddTag(uint8_t tag, const TagOptions& options);
  // The tag then gives no more completions, and touches no more memory.
  void CloseTag(uint8_t tag);
  // Call as its last tag closes. See TransportConfig::close_grace.
  void BeginGrace(Time now) { receiver_.StaySilent(now + context_.config.close_grace); }

  void AbortTag(uint8_t tag, const Failure& failure);
  absl::Status SetFirstSent(uint8_t tag, FirstMessage first);
  absl::Status SetFirstReceived(uint8_t tag, FirstMessage first);
  // Calls changed() unless the post has only lengthened a backlog, as most of a stream's do.
  template <typename Changed>
  absl::Status Post(uint8_t tag, std::span<const WorkRequest> requests, Changed changed) {
    const bool had_backlog = tags_.HasBacklog(tag);
    if (!had_backlog) METAROCE_RETURN_IF_ERROR(CheckConnected(tag));
    const bool data_waited = had_backlog || handshake_.DataAwaitsDiscovery();
    METAROCE_RETURN_IF_ERROR(tags_.Post(tag, requests));
    gathered_posts_ += requests.size();
    for (const WorkRequest& request : requests) {
      for (const LocalBuffer& buffer : request.local.list()) gathered_bytes_ += buffer.size;
    }
    if (!had_backlog || !tags_.HasBacklog(tag)) {
      OnPosted(data_waited);
      changed();
    }
    return absl::OkStatus();
  }
  absl::Status PostReceive(uint8_t tag, std::span<const LocalBuffer> list,
                           const ReceiveOptions& options);
  absl::Status Ping(Time now, uint8_t tag, const PingOptions& options);
  // A receive has been posted for the tag. Sends an RNR-Cancel if one is owed, and returns whether.
  bool AnnounceReceive(uint8_t tag);
  // Whether what was just posted should wait, to share a burst with later posts. It is true only if
  // an ack is on its way, whose arrival will send it.
  bool ShouldGather() const;
  bool AboutToSend() const { return handshake_.AboutToSend(); }

  // For a QP that is about to end: what was posted no longer waits for the rate limiter, or for a
  // check of the path.
  void WaivePacing() {
    handshake_.SkipCheck();
    FollowHandshake();
    if (recovery_) recovery_->cc().WaivePacing(tags_.unsent_packets());
  }

  // Call for a packet that arrives before Connect(), whose sender is then owed an RNR-Cancel.
  void NoteEarlyPacket() { peer_was_early_ = true; }
  // Whether an echo is between this QP and its peer, by QP numbers or by wire numbers.
  bool TakesEcho(const wire::BaseHeader& base) const;
  // See Receiver::HandleData().
  void HandlePdu(Time now, const wire::Pdu& pdu, const Datagram& datagram,
                 std::span<const Datagram>& rest);

  HelloOutcome HandleHello(Time now, const wire::BaseHeader& base, const wire::Hello& hello,
                           const Route& from);
  Time deadline() const;
  void HandleTimers(Time now);

  bool HasAck() const { return receiver_.HasAck(); }
  void WriteAcks(Outbox& outbox) { receiver_.WriteAcks(outbox); }
  void ReleaseAck() { receiver_.ReleaseAck(); }

  // Null unless connected.
  const Transmitter* transmitter() const { return recovery_ ? &*transmitter_ : nullptr; }
  // See Recovery::in_network().
  uint32_t in_network() const { return recovery_ ? recovery_->in_network() : 0; }
  SendState send_state() const { return recovery_ ? recovery_->state() : SendState(); }
  // See Transmitter::TakeTurn().
  void TakeTurn(Time now, uint32_t budget, PortSet ports, Outbox& outbox);
  void OnPortsChanged(Time now) {
    if (recovery_) recovery_->OnPortsChanged(now);
  }

 private:
  enum class State : uint8_t { kNew, kConnected, kFailed, kClosed };

  void Join(Time now, const PeerTopology& topology);
  void SetMtu(Time now, uint32_t mtu);
  void FollowHandshake();
  absl::Status CheckConnected(uint8_t tag) const;
  void OnPosted(bool data_waited);
  void NoteHeard(Time now, uint8_t plane);
  bool IsFromElsewhere(Time now, wire::Timestamp asked, const Route& from);
  void AskWhetherGone(Time now, const Route& from);
  void HandleControl(Time now, const wire::ControlPacket& packet, const Route& from);
  wire::EchoError EchoErrorFor(const wire::ControlPacket& request, const Route& from) const;
  void Settle();
  void FailOnForbidden(wire::Opcode opcode);
  void Fail(const Failure& failure, bool report = true);
  void Stop(State state);

  ConnectionContext context_;
  QueueContext queue_context_;
  Advertiser advertiser_;
  TagSet tags_;
  Receiver receiver_;
  Pinger pinger_;
  Handshake handshake_;
  std::optional<Keepalive> keepalive_;  // These three exist only while connected.
  std::optional<Recovery> recovery_;
  std::optional<Transmitter> transmitter_;
  uint16_t peer_max_responses_ = 0;
  PortSet heard_on_ = 0;  // Where data or acks of the peer's QP have arrived.
  Time first_heard_at_ = {};
  uint64_t gathered_bytes_ = 0;
  uint32_t gathered_posts_ = 0;
  State state_ = State::kNew;
  bool peer_was_early_ = false;
  Time asked_whether_gone_ = {};
  Time linger_until_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_CONNECTION_H_
