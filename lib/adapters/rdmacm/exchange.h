#ifndef METAROCE_LIB_ADAPTERS_RDMACM_EXCHANGE_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_EXCHANGE_H_

#include <rdma/rdma_cma.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/net/socket_address.h"
#include "base/process/log.h"
#include "lib/adapters/rdmacm/message.h"
#include "lib/adapters/rdmacm/services.h"

namespace metaroce::cm {

// What passes between an id and its peer: a Connection, or for datagrams one end of a lookup. It
// never touches a QP, which the program may be destroying on another thread.
class Exchange {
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

  // `cause` is the peer's message, if the event carries one. It must not destroy the exchange.
  using Reporter = std::function<void(rdma_cm_event_type type, int status, const Message* cause)>;

  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange() = default;

  State state() const { return state_; }
  const SocketAddress& local() const { return local_; }
  const SocketAddress& peer() const { return peer_; }
  // The message that describes the peer's QP; null until there is one.
  const Message* offer() const { return IsOffer(offer_.type) ? &offer_ : nullptr; }

  // A request reports nothing before this, and at once if the peer has already given up.
  virtual void Adopt(Reporter reporter) { reporter_ = std::move(reporter); }

  // These return 0, or EINVAL in the wrong state.
  virtual int Accept(const Message& /*reply*/) { return EINVAL; }
  virtual int Reject(const std::vector<uint8_t>& /*private_data*/) { return EINVAL; }
  virtual int Establish() { return EINVAL; }
  virtual int Disconnect() { return 0; }

 protected:
  static constexpr std::chrono::milliseconds kRetryPause{20};

  // `protocol` is for messages.
  Exchange(Services& services, const char* protocol, State state)
      : services_(services), state_(state), protocol_(protocol) {}

  // Where to send the next try at reaching the peer.
  SocketAddress NextTarget();

  void ExplainRefusal(int error) const;
  void ExplainStillTrying() const;
  void ExplainGivingUp(int error) const;
  void Explain(LogLevel level, const char* what) const;

  Services& services_;
  State state_;
  Reporter reporter_;
  SocketAddress local_;
  SocketAddress peer_;
  Message offer_;

 private:
  void ExplainSilence(PlaneAdvice::Kind kind, const std::string& what) const;

  const char* protocol_;
  uint32_t tries_ = 0;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_EXCHANGE_H_
