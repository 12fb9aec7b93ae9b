#include "providers/udp/filter.h"

#include <linux/filter.h>
#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/big_endian.h"
#include "base/net/socket.h"

namespace metaroce::udp {
namespace {

using Program = std::vector<sock_filter>;

// A UDP socket's filter starts at the UDP header, and reaches the IP header through this offset.
constexpr auto kIpHeader = static_cast<uint32_t>(SKF_NET_OFF);
constexpr uint32_t kIpv4Destination = kIpHeader + 16;
constexpr uint32_t kIpv6Destination = kIpHeader + 24;

// A filter returns how many bytes to keep.
constexpr sock_filter kAccept = {BPF_RET | BPF_K, 0, 0, UINT32_MAX};
constexpr sock_filter kDrop = {BPF_RET | BPF_K, 0, 0, 0};

constexpr sock_filter LoadWord(uint32_t offset) { return {BPF_LD | BPF_W | BPF_ABS, 0, 0, offset}; }

constexpr sock_filter SkipUnlessEqual(uint32_t value, size_t instructions) {
  return {BPF_JMP | BPF_JEQ | BPF_K, 0, static_cast<uint8_t>(instructions), value};
}

uint32_t Word(const IpAddress& address, size_t offset) {
  return BigEndianReader(reinterpret_cast<const std::byte*>(&address[offset])).Get<uint32_t>();
}

Program MatchIpv4(std::span<const Plane> planes) {
  Program program = {LoadWord(kIpv4Destination)};
  for (const Plane& plane : planes) {
    if (!IsIpv4(plane.address)) continue;
    program.push_back(SkipUnlessEqual(Word(plane.address, kIpv4Offset), 1));
    program.push_back(kAccept);
  }
  program.push_back(kDrop);
  return program;
}

Program MatchIpv6(std::span<const Plane> planes) {
  Program program;
  for (const Plane& plane : planes) {
    if (IsIpv4(plane.address)) continue;
    // The last word goes first, since it is the likeliest to differ.
    for (uint32_t word = 4; word-- > 0;) {
      program.push_back(LoadWord(kIpv6Destination + 4 * word));
      program.push_back(SkipUnlessEqual(Word(plane.address, size_t{4} * word), 2 * word + 1));
    }
    program.push_back(kAccept);
  }
  program.push_back(kDrop);
  return program;
}

Program Match(std::span<const Plane> planes) {
  if (planes.empty()) return {kDrop};
  const Program ipv4 = MatchIpv4(planes);
  const Program ipv6 = MatchIpv6(planes);
  Program program = {{BPF_LD | BPF_B | BPF_ABS, 0, 0, kIpHeader},
                     {BPF_ALU | BPF_RSH | BPF_K, 0, 0, 4},  // Leaves the IP version.
                     SkipUnlessEqual(4, ipv4.size())};
  for (const sock_filter& instruction : ipv4) program.push_back(instruction);
  for (const sock_filter& instruction : ipv6) program.push_back(instruction);
  return program;
}

}  // namespace

absl::Status AcceptOnly(const UniqueFd& socket, std::span<const Plane> planes) {
  Program program = Match(planes);
  const sock_fprog filter = {static_cast<uint16_t>(program.size()), program.data()};
  if (setsockopt(socket.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) != 0) {
    return SystemError("attach a socket filter");
  }
  return absl::OkStatus();
}

}  // namespace metaroce::udp
