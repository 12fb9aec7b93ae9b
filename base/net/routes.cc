#include "base/net/routes.h"

#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "base/net/netlink.h"

namespace metaroce {
namespace {

uint8_t FamilyOf(const IpAddress& address) { return IsIpv4(address) ? AF_INET : AF_INET6; }

// An IPv4 route may have an IPv6 gateway, which comes behind its family.
std::optional<IpAddress> GatewayIn(const netlink::Attributes& attributes) {
  const std::string_view via = attributes.Bytes(RTA_VIA);
  return via.size() > sizeof(sa_family_t) ? netlink::AddressIn(via.substr(sizeof(sa_family_t)))
                                          : attributes.Address(RTA_GATEWAY);
}

void AddNextHops(std::string_view message, std::vector<KernelRoute>& routes) {
  const auto head = netlink::Read<rtmsg>(message);
  const bool ipv4 = head.rtm_family == AF_INET;
  if (head.rtm_type != RTN_UNICAST || (!ipv4 && head.rtm_family != AF_INET6)) return;
  const auto attributes = netlink::Attributes::After<rtmsg>(message);
  KernelRoute route = {
      .destination = {attributes.Address(RTA_DST).value_or(ipv4 ? kAnyIpv4 : kAnyIpv6),
                      head.rtm_dst_len},
      .interface = attributes.Number(RTA_OIF),
      .gateway = GatewayIn(attributes),
      .preferred_source = attributes.Address(RTA_PREFSRC)};
  std::string_view hops = attributes.Bytes(RTA_MULTIPATH);
  if (hops.empty()) routes.push_back(route);
  while (hops.size() >= sizeof(rtnexthop)) {
    const auto hop = netlink::Read<rtnexthop>(hops);
    if (hop.rtnh_len < sizeof(hop) || hop.rtnh_len > hops.size()) break;
    route.interface = hop.rtnh_ifindex;
    route.gateway = GatewayIn(netlink::Attributes::After<rtnexthop>(hops.substr(0, hop.rtnh_len)));
    routes.push_back(route);
    hops.remove_prefix(hop.rtnh_len);
  }
}

netlink::Request RouteRequest(const IpAddress& destination, const std::optional<IpAddress>& source,
                              unsigned flags) {
  rtmsg head = {};
  head.rtm_family = FamilyOf(destination);
  head.rtm_dst_len = IsIpv4(destination) ? 32 : 128;
  head.rtm_src_len = source ? head.rtm_dst_len : 0;
  head.rtm_flags = flags;
  netlink::Request request(RTM_GETROUTE, netlink::BytesOf(head));
  request.Add(RTA_DST, destination);
  if (source) request.Add(RTA_SRC, *source);
  return request;
}

}  // namespace

std::vector<KernelRoute> ListRoutes() {
  std::vector<KernelRoute> routes;
  const auto messages = netlink::Request(RTM_GETROUTE, netlink::BytesOf(rtmsg{})).Dump();
  if (!messages) return routes;
  for (const std::string& message : *messages) AddNextHops(message, routes);
  return routes;
}

std::optional<KernelRoute> FindRoute(const IpAddress& destination,
                                     const std::optional<IpAddress>& source, uint32_t device) {
  const auto messages =
      RouteRequest(destination, source, RTM_F_FIB_MATCH).Add(RTA_OIF, device).Get();
  std::vector<KernelRoute> hops;
  if (messages && !messages->empty()) AddNextHops(messages->front(), hops);
  if (hops.empty()) return std::nullopt;
  const auto hop = std::ranges::find(hops, device, &KernelRoute::interface);
  if (hop != hops.end()) return *hop;
  // Unlike a socket, this question holds IPv6 to the device only if it names no source.
  if (device != 0 && source && !IsIpv4(destination)) return FindRoute(destination, {}, device);
  return hops.front();
}

bool WouldAccept(const IpAddress& source, const IpAddress& destination, uint32_t interface) {
  const auto messages = RouteRequest(destination, source, 0).Add(RTA_IIF, interface).Get();
  // Any other error says only that the question could not be asked.
  if (!messages)
    return errno != EINVAL && errno != EXDEV && errno != EHOSTUNREACH && errno != ENETUNREACH;
  return !messages->empty() && netlink::Read<rtmsg>(messages->front()).rtm_type == RTN_LOCAL;
}

Neighbour FindNeighbour(const IpAddress& address, uint32_t interface) {
  ndmsg head = {};
  head.ndm_family = FamilyOf(address);
  const auto messages = netlink::Request(RTM_GETNEIGH, netlink::BytesOf(head)).Dump();
  if (!messages) return Neighbour::kUnknown;
  for (const std::string& message : *messages) {
    const auto entry = netlink::Read<ndmsg>(message);
    if (static_cast<uint32_t>(entry.ndm_ifindex) != interface || entry.ndm_state == NUD_NONE ||
        netlink::Attributes::After<ndmsg>(message).Address(NDA_DST) != address) {
      continue;
    }
    return (entry.ndm_state & (NUD_FAILED | NUD_INCOMPLETE)) != 0 ? Neighbour::kUnanswered
                                                                  : Neighbour::kResolved;
  }
  return Neighbour::kUnknown;
}

int Ipv4Setting(const std::string& interface, const char* name) {
  const auto read = [&](const std::string& scope) {
    int value = 0;
    std::ifstream(absl::StrCat("/proc/sys/net/ipv4/conf/", scope, "/", name)) >> value;
    return value;
  };
  return std::max(read("all"), read(interface));
}

}  // namespace metaroce
