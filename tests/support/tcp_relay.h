#ifndef METAROCE_TESTS_SUPPORT_TCP_RELAY_H_
#define METAROCE_TESTS_SUPPORT_TCP_RELAY_H_

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>
#include <utility>

#include "base/net/tcp.h"
#include "tests/support/waiting.h"

namespace metaroce::test {

// Sends `bytes` to a port of loopback, and returns all that comes back until the server hangs up.
inline std::string SendToTcpPort(uint16_t port, const std::string& bytes) {
  const Deadline deadline(kForever);
  const UniqueFd socket = TcpConnect("127.0.0.1", port, deadline, false).value().socket;
  send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  std::string answer;
  while (ReceiveUpTo(socket, SIZE_MAX, answer) == EAGAIN && deadline.Wait(socket.get(), POLLIN)) {
  }
  return answer;
}

// Passes one connection on to a port of loopback, as a router would, and records it.
class TcpRelay {
 public:
  struct Recording {
    std::string from_client;
    std::string from_server;

    bool Has(const std::string& text) const {
      return (from_client + from_server).find(text) != std::string::npos;
    }
  };

  // It flips a bit of the client's byte at `altered_offset`.
  explicit TcpRelay(uint16_t port, size_t altered_offset = SIZE_MAX)
      : thread_([this, port, altered_offset] { Run(port, altered_offset); }) {}

  uint16_t port() const { return SocketAddress::LocalOf(listener_).port; }

  // Waits until either end has closed.
  const Recording& Finish() {
    thread_.join();
    return recording_;
  }

 private:
  void Run(uint16_t port, size_t altered_offset) {
    const Deadline deadline(kForever);
    const std::array sockets = {TcpAccept(listener_, deadline, false).value().socket,
                                TcpConnect("127.0.0.1", port, deadline, false).value().socket};
    const std::array records = {&recording_.from_client, &recording_.from_server};
    for (bool open = true; open && !deadline.passed();) {
      std::array<pollfd, 2> events = {
          {{sockets[0].get(), POLLIN, 0}, {sockets[1].get(), POLLIN, 0}}};
      WaitForEvents(events, deadline.remaining());
      for (size_t side = 0; side < 2; ++side) {
        const size_t start = records[side]->size();
        if (ReceiveUpTo(sockets[side], SIZE_MAX, *records[side]) != EAGAIN) open = false;
        std::string bytes = records[side]->substr(start);
        if (side == 0 && altered_offset - start < bytes.size()) bytes[altered_offset - start] ^= 1;
        send(sockets[1 - side].get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      }
    }
  }

  UniqueFd listener_ = TcpListen("127.0.0.1", 0, false).value();
  Recording recording_;
  std::jthread thread_;
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_TCP_RELAY_H_
