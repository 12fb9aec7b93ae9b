#include "base/net/interfaces.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "base/net/netlink.h"
#include "base/net/socket.h"

namespace metaroce {
namespace {

// The headers of Linux before 5.5 lack IFLA_PROP_LIST and IFLA_ALT_IFNAME.
constexpr uint16_t kPropertyList = 52;
constexpr uint16_t kAlternativeName = 53;
constexpr uint16_t kParentName = 56;        // IFLA_PARENT_DEV_NAME, from Linux 5.14.
constexpr unsigned kHasCarrier = 1U << 16;  // IFF_LOWER_UP, which the C library's header lacks.

Interface InterfaceIn(std::string_view message) {
  const auto head = netlink::Read<ifinfomsg>(message);
  const auto attributes = netlink::Attributes::After<ifinfomsg>(message);
  const bool elsewhere = !attributes.Bytes(IFLA_LINK_NETNSID).empty();
  Interface interface = {
      .name = attributes.Text(IFLA_IFNAME),
      .index = static_cast<uint32_t>(head.ifi_index),
      .mtu = attributes.Number(IFLA_MTU),
      .up = (head.ifi_flags & IFF_UP) != 0,
      .loopback = (head.ifi_flags & IFF_LOOPBACK) != 0,
      .no_arp = (head.ifi_flags & IFF_NOARP) != 0,
      .carrier = (head.ifi_flags & kHasCarrier) != 0,
      .kind = netlink::Attributes(attributes.Bytes(IFLA_LINKINFO)).Text(IFLA_INFO_KIND),
      .master = attributes.Number(IFLA_MASTER),
      .lower = elsewhere ? 0 : attributes.Number(IFLA_LINK),
      .lower_is_elsewhere = elsewhere};
  // An older kernel names no parent of any interface, so sysfs has to agree.
  interface.parentless = interface.kind.empty() && !interface.loopback &&
                         attributes.Bytes(kParentName).empty() &&
                         access(("/sys/devices/virtual/net/" + interface.name).c_str(), F_OK) == 0;
  for (const std::string_view name :
       netlink::Attributes(attributes.Bytes(kPropertyList)).All(kAlternativeName)) {
    interface.alternative_names.emplace_back(name.substr(0, name.find('\0')));
  }
  return interface;
}

void AddAddressIn(std::string_view message, std::vector<Interface>& interfaces) {
  const auto head = netlink::Read<ifaddrmsg>(message);
  const auto attributes = netlink::Attributes::After<ifaddrmsg>(message);
  const auto owner = std::ranges::find(interfaces, head.ifa_index, &Interface::index);
  // On a point-to-point link this is the peer's.
  const std::optional<IpAddress> on_link = attributes.Address(IFA_ADDRESS);
  if (owner == interfaces.end() || !on_link) return;
  const IpAddress address = attributes.Address(IFA_LOCAL).value_or(*on_link);
  const auto has = [&](unsigned flags) { return (head.ifa_flags & flags) != 0; };
  const AddressState state = {.subnet = {*on_link, head.ifa_prefixlen},
                              .tentative = has(IFA_F_TENTATIVE) && !has(IFA_F_OPTIMISTIC),
                              .duplicate = has(IFA_F_DADFAILED),
                              .secondary = has(IFA_F_SECONDARY | IFA_F_DEPRECATED)};
  if (!owner->states.emplace(address, state).second) return;
  const std::string label = attributes.Text(IFA_LABEL);
  owner->addresses.push_back(address);
  owner->labels.emplace(address, label.empty() ? owner->name : label);
}

}  // namespace

bool Interface::Owns(const IpAddress& address) const {
  return (loopback && IsLoopback(address) && (IsIpv4(address) || !up)) ||
         std::ranges::find(addresses, address) != addresses.end();
}

bool Interface::HasAddressIn(const Subnet& subnet) const {
  return std::ranges::any_of(addresses,
                             [&](const IpAddress& each) { return subnet.Contains(each); });
}

AddressState Interface::StateOf(const IpAddress& address) const {
  const auto state = states.find(address);
  return state == states.end() ? AddressState{.subnet = {address, 0}} : state->second;
}

bool Interface::IsAlone(const IpAddress& address) const {
  const Subnet subnet = StateOf(address).subnet;
  return subnet.host_bits() == 0 && subnet.address == address;
}

const Interface* InterfaceAt(std::span<const Interface> interfaces, uint32_t index) {
  const auto interface = std::ranges::find(interfaces, index, &Interface::index);
  return index == 0 || interface == interfaces.end() ? nullptr : &*interface;
}

const Interface* PortOf(const Interface& interface, std::span<const Interface> interfaces) {
  const Interface* master = InterfaceAt(interfaces, interface.master);
  return master != nullptr && master->kind != "vrf" ? master : nullptr;
}

const Interface* InterfaceNamed(std::span<const Interface> interfaces, const std::string& name) {
  const auto interface = std::ranges::find_if(interfaces, [&](const Interface& each) {
    return each.name == name || std::ranges::count(each.alternative_names, name) > 0;
  });
  return interface == interfaces.end() ? nullptr : &*interface;
}

absl::StatusOr<std::vector<Interface>> ListInterfaces() {
  const auto links = netlink::Request(RTM_GETLINK, netlink::BytesOf(ifinfomsg{}))
                         .Add(IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS)
                         .Dump();
  if (!links) return SystemError("list the network interfaces");
  const auto addresses = netlink::Request(RTM_GETADDR, netlink::BytesOf(ifaddrmsg{})).Dump();
  if (!addresses) return SystemError("list the addresses of the network interfaces");
  std::vector<Interface> interfaces;
  for (const std::string& message : *links) interfaces.push_back(InterfaceIn(message));
  for (const std::string& message : *addresses) AddAddressIn(message, interfaces);
  return interfaces;
}

std::optional<Interface> FindInterface(const IpAddress& address) {
  for (const Interface& interface : ListInterfaces().value_or(std::vector<Interface>())) {
    if (interface.Owns(address)) return interface;
  }
  return std::nullopt;
}

// Connecting a datagram socket consults the routes.
int LookUpRoute(SocketAddress destination, SocketAddress& source) {
  const UniqueFd socket = OpenSocket(destination.family(), SOCK_DGRAM);
  if (!socket.valid()) return errno;
  if (!IsUnspecified(source.host)) {
    if (const int error = SocketAddress{source.host, 0, source.scope}.Bind(socket)) return error;
  }
  destination.port = 1;
  if (const int error = destination.Connect(socket)) return error;
  const SocketAddress chosen = SocketAddress::LocalOf(socket);
  source = {chosen.host, source.port, chosen.scope};
  return 0;
}

}  // namespace metaroce
