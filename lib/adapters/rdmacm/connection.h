// One connection's exchange with the peer, from request to disconnection.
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
#include <memory>
#include <vector>

#include "base/net/socket_address.h"
#include "lib/adapters/rdmacm/exchange.h"
#include "lib/adapters/rdmacm/message.h"
#include "lib/adapters/rdmacm/reactor.h"
#include "lib/adapters/rdmacm/services.h"
#include "lib/adapters/rdmacm/stream.h"

namespace metaroce::cm {

class Connection final : public Exchange {
 public:
  // Sends `request` from a bound socket.
  Connection(Services& services, std::unique_ptr<Socket> socket, const SocketAddress& peer,
             Message request, Reporter reporter);
  // Takes over a stream on which `request` has arrived.
  Connection(Services& services, std::unique_ptr<Stream> stream, Message request);
  // Rejects or disconnects, as the state requires.
  ~Connection() override;

  void Adopt(Reporter reporter) override;
  int Accept(const Message& reply) override;
  int Reject(const std::vector<uint8_t>& private_data) override;
  int Establish() override;
  int Disconnect() override;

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
  // Returns false if it is too late to try again.
  bool PrepareRetry();
  void Offer(Message message);
  void Probe();
  void Drain();
  void SendDisconnect() const;
  void End(int status);
  void Fail(rdma_cm_event_type type, int status, const Message* cause = nullptr);
  void FailRejected(uint16_t reason);

  std::unique_ptr<Stream> stream_;
  Timer timer_;
  Timer silence_timer_;
  // When to stop retrying connect(), or repeating a message on the backup sockets.
  Clock::time_point give_up_;
  const uint64_t token_;
  Message request_;
  int drain_steps_ = 0;
  bool peer_left_early_ = false;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_CONNECTION_H_
