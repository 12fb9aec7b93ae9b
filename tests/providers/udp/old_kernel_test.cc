// The sender on a kernel that takes at most 64 segments in a send, as Linux did before 6.9. The
// oldest count the UDP and IP headers too.

#include <netinet/udp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <span>

#include "base/net/socket.h"
#include "open.h"
#include "tests/providers/traffic.h"

namespace {

int refusals = 0;
int accepted = 0;

size_t SegmentsOf(msghdr message) {
  size_t bytes = 48;
  for (const iovec& piece : std::span(message.msg_iov, message.msg_iovlen)) bytes += piece.iov_len;
  for (cmsghdr* control = CMSG_FIRSTHDR(&message); control != nullptr;
       control = CMSG_NXTHDR(&message, control)) {
    if (control->cmsg_level != SOL_UDP || control->cmsg_type != UDP_SEGMENT) continue;
    uint16_t size = 0;
    std::memcpy(&size, CMSG_DATA(control), sizeof(size));
    return (bytes + size - 1) / size;
  }
  return 1;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
extern "C" ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  if (SegmentsOf(*message) > 64) {
    ++refusals;
    errno = EINVAL;
    return -1;
  }
  ++accepted;
  return syscall(SYS_sendmsg, fd, message, flags);
}

extern "C" int sendmmsg(int fd, mmsghdr* messages, unsigned count, int flags) {
  int sent = 0;
  for (const mmsghdr& message : std::span(messages, count)) {
    if (sendmsg(fd, &message.msg_hdr, flags) < 0) break;
    ++sent;
  }
  return sent > 0 ? sent : -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace metaroce::testing {
namespace {

TEST(UdpOnAnOldKernel, LosesNothingAndKeepsToShorterSendsOnceOneIsRefused) {
  for (const size_t size : {24, 40, 48, 64, 1000}) {
    for (const size_t count : {63, 124}) {
      const auto a = OpenUdp();
      const auto b = OpenUdp();
      const std::vector<Packet> sent = MakePackets(count, size, RouteTo(*b));
      refusals = accepted = 0;
      for (int time = 0; time < 2; ++time) {
        Send(*a, sent);
        EXPECT_EQ(BytesOf(Await(*b, count)), BytesOf(sent)) << count << " of " << size;
      }
      const bool fits = count * size + 48 <= 64 * size;
      EXPECT_EQ(refusals, fits ? 0 : 1);
      EXPECT_EQ(accepted, fits ? 2 : 4);
    }
  }
}

}  // namespace
}  // namespace metaroce::testing
