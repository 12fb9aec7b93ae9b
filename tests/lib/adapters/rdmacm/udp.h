#ifndef METAROCE_TESTS_LIB_ADAPTERS_RDMACM_UDP_H_
#define METAROCE_TESTS_LIB_ADAPTERS_RDMACM_UDP_H_

#include <sys/socket.h>

#include <cstdint>
#include <string>

#include "fixture.h"

namespace metaroce::cm_test {

// A plain socket on loopback, for a test that plays the peer.
class Udp {
 public:
  Udp() : fd_(socket(AF_INET, SOCK_DGRAM, 0)) {
    Must(bind(fd_.get(), At("127.0.0.1", 0).get(), sizeof(sockaddr_in)) == 0, "bind");
  }

  uint16_t port() const { return BoundPort(fd_); }

  void Write(uint16_t port, const std::string& bytes) const {
    sendto(fd_.get(), bytes.data(), bytes.size(), 0, At("127.0.0.1", port).get(),
           sizeof(sockaddr_in));
  }

  std::string Read(uint16_t* from_port = nullptr) const {
    Must(test::IsReadable(fd_.get(), kPatience), "nothing to read");
    std::string bytes(1000, '\0');
    sockaddr_in from = {};
    socklen_t size = sizeof(from);
    bytes.resize(recvfrom(fd_.get(), bytes.data(), bytes.size(), 0,
                          reinterpret_cast<sockaddr*>(&from), &size));
    if (from_port != nullptr) *from_port = ntohs(from.sin_port);
    return bytes;
  }

 private:
  UniqueFd fd_;
};

}  // namespace metaroce::cm_test

#endif  // METAROCE_TESTS_LIB_ADAPTERS_RDMACM_UDP_H_
