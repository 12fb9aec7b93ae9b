#ifndef METAROCE_LIB_ADAPTERS_RDMACM_PORT_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_PORT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/net/socket_address.h"
#include "lib/adapters/rdmacm/exchange.h"
#include "lib/adapters/rdmacm/reactor.h"
#include "lib/adapters/rdmacm/services.h"

namespace metaroce::cm {

// One port number on one or more local hosts, and the backlog of requests to it.
class Port {
 public:
  using RequestHandler = std::function<void(std::unique_ptr<Exchange>)>;

  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  virtual ~Port() = default;

  // With number 0 it finds one that is free on all the hosts. Unless `shared`, the port is ours
  // alone, and requests to it wait in the kernel until Listen(). These return 0 or an error.
  int Bind(std::span<const SocketAddress> hosts, uint16_t number, bool shared);
  int Listen(int backlog, RequestHandler on_request);
  // No handler runs after this.
  void StopListening();

  // Runs `handler` unless a request comes first.
  void UnlessRequestedWithin(Clock::duration time, Handler handler);
  // To be called when the program takes one of the requests.
  void OnRequestTaken();
  void CloseIpv4();

  uint16_t number() const { return number_; }

 protected:
  static constexpr int kMaxBacklog = 1024;  // The kernel's, for RoCE.

  explicit Port(Services& services) : services_(services) {}

  // Null, with errno set, on failure.
  virtual std::unique_ptr<Socket> OpenOne(const SocketAddress& local, bool shared) = 0;
  // Makes the port ours alone. Returns 0 or an error.
  virtual int Claim() = 0;
  // Called when it starts to listen, and when the backlog has more room.
  virtual void TakeRequests() = 0;

  bool listening() const { return on_request_ != nullptr; }
  bool has_room() const { return queued_requests_ < backlog_; }
  void Queue(std::unique_ptr<Exchange> request);

  Services& services_;
  std::vector<std::unique_ptr<Socket>> sockets_;

 private:
  int BindAll(std::span<const SocketAddress> hosts, uint16_t number, bool shared);

  uint16_t number_ = 0;
  RequestHandler on_request_;
  size_t queued_requests_ = 0;
  size_t backlog_ = 0;
  std::optional<Timer> no_request_;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_PORT_H_
