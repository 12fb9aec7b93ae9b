// The sender on a kernel that takes at most 64 segments in a send, as Linux did before 6.9.

#include <netinet/udp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <span>

#include "open.h"
#include "tests/providers/traffic.h"

namespace {

int refusals = 0;
int accepted = 0;

size_t SegmentsOf(msghdr message) {
  size_t bytes = 0;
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
  const auto a = OpenUdp();
  const auto b = OpenUdp();
  const std::vector<Packet> sent = MakePackets(240, 64, RouteTo(*b));
  accepted = 0;
  Send(*a, sent);
  EXPECT_EQ(BytesOf(Await(*b, sent.size())), BytesOf(sent));
  EXPECT_EQ(CountersOf(*a).send_drops, 0U);
  EXPECT_EQ(refusals, 1);
  EXPECT_EQ(accepted, 4);
}

}  // namespace
}  // namespace metaroce::testing
