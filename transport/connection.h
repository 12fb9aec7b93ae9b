#ifndef METAROCE_TRANSPORT_CONNECTION_H_
#define METAROCE_TRANSPORT_CONNECTION_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "metaroce/address.h"
#include "metaroce/provider.h"
#include "transport/link.h"
#include "transport/message/tag_set.h"
#include "transport/receiver.h"
#include "transport/sender.h"
#include "transport/wire/codec.h"

namespace metaroce::transport {

inline constexpr uint32_t kMinMtu = 256;
inline constexpr uint32_t kMaxMtu = 8192;

struct ConnectionOptions {
  TransportConfig config = {};
  uint32_t domain = 0;
  TagOptions tag0 = {};
};

// One queue pair: its tags, a sender and a receiver, and the state that they are all in.
//
//   new --Connect--> connected --fatal error--> failed        any of them --Close--> closed
//
// A failed or closed connection still acknowledges what it had delivered, because the peer may have
// missed that ack.
class Connection {
 public:
  // `random` chooses the first MSN and CSN, and the plane of flow 0.
  Connection(DeviceContext& device, uint32_t qp_number, const ConnectionOptions& options,
             uint64_t random);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() = default;

  uint32_t number() const { return link_.local_qp; }
  uint32_t mtu() const { return link_.config.mtu; }
  const TransportConfig& config() const { return link_.config; }
  Address address() const;
  bool is_new() const { return state_ == State::kNew; }
  absl::Status error(uint8_t tag) const { return tags_.error(tag); }

  absl::Status Connect(Time now, const Address& peer);
  // Gives no more completions, and touches no more memory. It can go once expired() says so.
  void Close(Time now);
  bool expired(Time now) const { return state_ == State::kClosed && now >= linger_until_; }

  absl::Status Post(uint8_t tag, const WorkRequest& request);
  absl::Status PostReceive(uint8_t tag, const LocalBuffer& buffer, const ReceiveOptions& options);
  // Whether what was just posted should wait for company. An ack is on its way that will send it.
  bool ShouldGather() const;

  // A new connection takes no packets, but notes that its peer was told to wait.
  void NoteEarlyPacket() { peer_was_early_ = true; }
  void HandlePdu(Time now, const wire::Pdu& pdu, const Route& from);

  Time deadline() const;
  void HandleTimers(Time now);

  bool HasAck() const { return receiver_.HasAck(); }
  void WriteAcks(Outbox& outbox) { receiver_.WriteAcks(outbox); }
  void ReleaseAck() { receiver_.ReleaseAck(); }

  // Null unless connected.
  const Sender* sender() const { return sender_ ? &*sender_ : nullptr; }
  // See Sender::TakeTurn().
  void TakeTurn(Time now, uint32_t budget, Outbox& outbox);

 private:
  enum class State : uint8_t { kNew, kConnected, kFailed, kClosed };

  absl::Status CheckPeer(const Address& peer) const;
  void FailOnForbidden(wire::Opcode opcode);
  void Fail(const Failure& failure);

  Link link_;
  QueueContext queue_context_;
  TagSet tags_;
  Receiver receiver_;
  std::optional<Sender> sender_;
  uint64_t random_;
  uint64_t gathered_bytes_ = 0;
  uint32_t gathered_posts_ = 0;
  State state_ = State::kNew;
  bool peer_was_early_ = false;
  Time linger_until_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_CONNECTION_H_
