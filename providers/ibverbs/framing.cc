#include "providers/ibverbs/framing.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/net/outer_frame.h"

namespace metaroce::ibverbs {
namespace {

constexpr uint32_t kFramingVersion = 1;
// QPs 0 and 1 manage the subnet, and the highest number stands for multicast.
constexpr uint32_t kFirstQp = 2;
constexpr uint32_t kMulticastQp = 0xffffff;
constexpr uint16_t kFirstMulticastLid = 0xc000;

constexpr size_t kPrefixBytes = 8;

// 0 for a host that is a whole GID.
uint16_t LidOf(const IpAddress& host) {
  const bool has_lid = std::equal(host.begin(), host.begin() + 6, kAnyIpv4.begin());
  return has_lid ? host[6] << 8 | host[7] : 0;
}

struct NetworkHeader {
  IpAddress source = kAnyIpv4;
  IpAddress destination = kAnyIpv4;
  uint8_t traffic_class = 0;
};

// It fills the second half of the GRH's room, and the first half is undefined.
std::optional<NetworkHeader> ReadIpv4Header(const uint8_t* grh) {
  const uint8_t* const ip = grh + kGrhBytes / 2;
  if (ip[0] != 0x45 || ip[9] != IPPROTO_UDP) return std::nullopt;
  NetworkHeader header = {.traffic_class = ip[1]};
  std::memcpy(&header.source[kIpv4Offset], ip + 12, 4);
  std::memcpy(&header.destination[kIpv4Offset], ip + 16, 4);
  return header;
}

// An IPv6 header has the same form.
std::optional<NetworkHeader> ReadGrh(const uint8_t* grh) {
  if (grh[0] >> 4 != 6) return std::nullopt;
  NetworkHeader header = {.traffic_class = static_cast<uint8_t>(grh[0] << 4 | grh[1] >> 4)};
  std::memcpy(header.source.data(), grh + offsetof(ibv_grh, sgid), sizeof(IpAddress));
  std::memcpy(header.destination.data(), grh + offsetof(ibv_grh, dgid), sizeof(IpAddress));
  return header;
}

}  // namespace

Network NetworkOf(const IpAddress& gid, uint32_t gid_type) {
  if (gid_type == IBV_GID_TYPE_IB) return Network::kInfiniBand;
  if (gid_type == IBV_GID_TYPE_ROCE_V1) return Network::kRoceV1;
  return IsIpv4(gid) ? Network::kRoceV2Ipv4 : Network::kRoceV2Ipv6;
}

const char* NameOf(Network network) {
  constexpr std::array kNames = {"InfiniBand", "RoCE v1", "RoCE v2 on IPv4", "RoCE v2 on IPv6"};
  return kNames[static_cast<size_t>(network)];
}

size_t FrameOverhead(Network network) {
  constexpr size_t kTransport = 12 + 8 + 4 + 4;  // BTH, DETH, immediate and ICRC.
  constexpr size_t kEthernet = kEthernetOverheadBytes;
  constexpr size_t kLink = 8 + 2 + 2;  // LRH, VCRC and delimiters.
  constexpr std::array kBelow = {kLink + 40, kEthernet + 40, kEthernet + 28, kEthernet + 48};
  return kTransport + kBelow[static_cast<size_t>(network)];
}

IpAddress WithLid(IpAddress gid, uint16_t lid) {
  std::fill_n(gid.begin(), kPrefixBytes, 0);
  gid[6] = lid >> 8;
  gid[7] = lid & 0xff;
  return gid;
}

bool IsListener(Network network, const Endpoint& endpoint) {
  if (endpoint.port < kFirstQp || endpoint.port >= kMulticastQp) return false;
  const IpAddress& host = endpoint.host;
  const uint16_t lid = LidOf(host);
  if (network == Network::kInfiniBand) return lid != 0 && lid < kFirstMulticastLid;
  if (IsIpv4(host)) {
    return network != Network::kRoceV2Ipv6 && host[kIpv4Offset] != 0 && host[kIpv4Offset] < 224;
  }
  return network != Network::kRoceV2Ipv4 && lid == 0 && host != IpAddress{} && host[0] != 0xff;
}

std::string DescribeAddress(const IpAddress& host) {
  if (const uint16_t lid = LidOf(host); lid != 0) return absl::StrCat("LID ", lid);
  return FormatIpAddress(host);
}

std::string DescribeAddress(const Endpoint& endpoint) {
  return absl::StrCat(DescribeAddress(endpoint.host), " QP ", endpoint.port);
}

uint32_t ImmediateOf(uint32_t listener) { return htonl(kFramingVersion << 24 | listener); }

ibv_ah_attr AddressVector(const Source& source, const Route& route) {
  ibv_ah_attr vector = {};
  vector.is_global = 1;
  vector.port_num = source.port;
  std::memcpy(vector.grh.dgid.raw, route.peer.host.data(), sizeof(IpAddress));
  vector.grh.sgid_index = source.gid_index;
  vector.grh.hop_limit = kHopLimit;
  vector.grh.traffic_class = route.traffic_class;
  // Some drivers take the UDP source port from the QP, and others from a label that is not 0.
  vector.grh.flow_label = route.entropy + 1;
  if (source.network == Network::kInfiniBand) {
    vector.dlid = LidOf(route.peer.host);
    std::memcpy(vector.grh.dgid.raw, source.gid.data(), kPrefixBytes);
  }
  return vector;
}

std::optional<Datagram> Unframe(const Source& ours, const ibv_wc& completion,
                                std::span<std::byte> buffer) {
  constexpr unsigned kNeeded = IBV_WC_GRH | IBV_WC_WITH_IMM;
  const uint32_t immediate = ntohl(completion.imm_data);
  if ((completion.wc_flags & kNeeded) != kNeeded || immediate >> 24 != kFramingVersion ||
      completion.byte_len <= kGrhBytes || completion.byte_len > buffer.size()) {
    return std::nullopt;
  }
  const auto* const grh = reinterpret_cast<const uint8_t*>(buffer.data());
  const auto header = ours.network == Network::kRoceV2Ipv4 ? ReadIpv4Header(grh) : ReadGrh(grh);
  // A QP receives for every GID of its port.
  if (!header || header->destination != ours.gid) return std::nullopt;

  Endpoint peer = {header->source, immediate & kMulticastQp};
  if (ours.network == Network::kInfiniBand) peer.host = WithLid(peer.host, completion.slid);
  if (!IsListener(ours.network, peer)) return std::nullopt;
  return Datagram{buffer.subspan(kGrhBytes, completion.byte_len - kGrhBytes),
                  {.peer = peer,
                   .entropy = static_cast<uint16_t>(completion.src_qp ^ completion.src_qp >> 16),
                   .traffic_class = header->traffic_class}};
}

}  // namespace metaroce::ibverbs
