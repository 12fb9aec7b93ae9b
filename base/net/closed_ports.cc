#include "base/net/closed_ports.h"

#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <sys/socket.h>
// It needs the declaration of timespec from those above.
#include <linux/errqueue.h>

#include <algorithm>
#include <cstring>

#include "base/net/socket.h"

namespace metaroce {
namespace {

// More than a socket's buffer holds. Errors that keep coming must not hold up the caller.
constexpr int kMaxErrorsPerRead = 1024;

// The one control message of an entry in the queue, as ip(7) describes it.
struct Error {
  sock_extended_err what;
  RawAddress reporter;
};

bool IsPortUnreachable(const sock_extended_err& what) {
  if (what.ee_origin == SO_EE_ORIGIN_ICMP) {
    return what.ee_type == ICMP_DEST_UNREACH && what.ee_code == ICMP_PORT_UNREACH;
  }
  return what.ee_origin == SO_EE_ORIGIN_ICMP6 && what.ee_type == ICMP6_DST_UNREACH &&
         what.ee_code == ICMP6_DST_UNREACH_NOPORT;
}

}  // namespace

bool KeepErrors(const UniqueFd& socket, bool ipv4) {
  return ipv4 ? SetOption(socket, IPPROTO_IP, IP_RECVERR, 1)
              : SetOption(socket, IPPROTO_IPV6, IPV6_RECVERR, 1);
}

bool ClosedPorts::ReadErrors(int fd) {
  bool from_network = false;
  for (int i = 0; i < kMaxErrorsPerRead; ++i) {
    RawAddress destination = {};
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(Error))> control = {};
    msghdr message = {};
    message.msg_name = &destination;
    message.msg_namelen = sizeof(destination);
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    if (recvmsg(fd, &message, MSG_ERRQUEUE) < 0) break;

    Error error;
    std::memcpy(&error, &control[CMSG_LEN(0)], sizeof(error));
    from_network |= error.what.ee_origin != SO_EE_ORIGIN_LOCAL;
    // A firewall on the way may send the same error, but knows nothing of the peer.
    const Endpoint port = ToEndpoint(destination);
    if (IsPortUnreachable(error.what) && ToEndpoint(error.reporter).host == port.host) Add(port);
  }
  return from_network;
}

void ClosedPorts::Add(const Endpoint& port) {
  const auto known = std::span(ports_).first(count_);
  if (count_ < kMaxPorts && std::find(known.begin(), known.end(), port) == known.end()) {
    ports_[count_++] = port;
  }
}

}  // namespace metaroce
