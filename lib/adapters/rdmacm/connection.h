// One connection's exchange with the peer, from request to disconnection. It never touches a QP,
// which the program may be destroying on another thread.
//
//  active:  kConnecting -> kRequestSent -> kReplied  -+              +-> kDisconnecting -+
//                                                     +-> kConnected +                   +-> kEnded
//  passive:                kRequested   -> kAccepted -+              +-> kDraining ------+
//
// Any state before kConnected can lead to kFailed.

#ifndef METAROCE_LIB_ADAPTERS_RDMACM_CONNECTION_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_CONNECTION_H_

#include <rdma/rdma_cma.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/net/socket_address.h"
#include "base/process/log.h"
#include "lib/adapters/rdmacm/message.h"
#include "lib/adapters/rdmacm/reactor.h"
#include "lib/adapters/rdmacm/services.h"
#include "lib/adapters/rdmacm/stream.h"

namespace metaroce::cm {

class Connection {
 public:
  enum class State : uint8_t {
    kConnecting,
    kRefused,  // Nothing listens at the TCP port yet, and kConnecting follows after a pause.
    kRequestSent,
    kReplied,
    kRequested,
    kAccepted,
    kConnected,
    kDisconnecting,  // We are leaving, and wait for the peer to agree.
    kDraining,       // The peer has left, and our QP may still be waiting for acks.
    kEnded,
    kFailed,
  };

  // `cause` is the peer's message, if the event carries one. It must not destroy the connection.
  using Reporter = std::function<void(rdma_cm_event_type type, int status, const Message* cause)>;

  // Sends `request` from a bound socket.
  Connection(Services& services, std::unique_ptr<Socket> socket, const SocketAddress& peer,
             Message request, Reporter reporter);
  // Takes over a stream on which `request` has arrived. It reports nothing before Adopt().
  Connection(Services& services, std::unique_ptr<Stream> stream, Message request);
  // Rejects or disconnects, as the state requires.
  ~Connection();

  // Reports at once if the peer has already given up.
  void Adopt(Reporter reporter);

  State state() const { return state_; }
  const SocketAddress& local() const { return local_; }
  const SocketAddress& peer() const { return peer_; }
  // The peer's request or reply; null until there is one.
  const Message* offer() const { return offer_.type <= MessageType::kReply ? &offer_ : nullptr; }

  // These return 0, or EINVAL in the wrong state.
  int Accept(Message reply);
  int Reject(std::vector<uint8_t> private_data);
  int Establish();
  int Disconnect();

 private:
  Connection(Services& services, State state);

  void OnConnectResult(int error);
  void OnReadable();
  // Returns false if the message has no place in this state.
  bool OnMessage(const Message& message);
  void OnStreamLost(int error);
  void OnBackupMessage(MessageType type);
  void OnPeerLeaving();
  void OnTimer();

  void Enter(State state, Clock::duration timeout);
  void Connect();
  void ExplainRefusal(int error) const;
  void ExplainSilence(PlaneAdvice::Kind kind, const std::string& what) const;
  // Returns false if it is too late to try again.
  bool PrepareRetry();
  void Offer(Message& message);
  void Probe();
  void Drain();
  void SendDisconnect() const;
  void End(int status);
  void Fail(rdma_cm_event_type type, int status, const Message* cause = nullptr);
  void FailRejected(uint16_t reason);
  void Explain(LogLevel level, const char* what) const;

  Services& services_;
  State state_;
  Reporter reporter_;
  std::unique_ptr<Stream> stream_;
  Timer timer_;
  Timer silence_timer_;
  // When to stop retrying connect(), or repeating a message on the backup sockets.
  Clock::time_point give_up_;
  const uint64_t token_;
  SocketAddress local_;
  SocketAddress peer_;
  Message request_;
  Message offer_;
  bool peer_left_early_ = false;
  uint32_t attempts_ = 0;  // To connect.
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_CONNECTION_H_
