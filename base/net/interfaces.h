#ifndef METAROCE_BASE_NET_INTERFACES_H_
#define METAROCE_BASE_NET_INTERFACES_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/socket_address.h"
#include "base/net/subnet.h"

namespace metaroce {

struct AddressState {
  // What it puts on the link: its own subnet, or the peer's on a point-to-point link.
  Subnet subnet = {};
  // IPv6 cannot use it before it has found no other host with it, nor ever if it did find one.
  bool tentative = false;
  bool duplicate = false;
  // Secondary, temporary or deprecated: it works, but another is likelier to last.
  bool secondary = false;
};

struct Interface {
  std::string name = {};
  uint32_t index = 0;
  size_t mtu = 0;
  // Set up by the administrator. One that only lacks a carrier is up: its plane may come back.
  bool up = true;
  bool loopback = false;
  // It has no neighbours, as a dummy interface or a tunnel.
  bool no_arp = false;
  std::vector<IpAddress> addresses = {};
  // What each address is listed under: `name`, or an alias such as "eth0:1".
  std::map<IpAddress, std::string> labels = {};
  std::map<IpAddress, AddressState> states = {};
  std::vector<std::string> alternative_names = {};
  bool carrier = true;
  // As `ip link add` takes it, such as "veth". A NIC has none.
  std::string kind = {};
  // The index of the bridge, bond or VRF that it is in, or 0.
  uint32_t master = 0;
  // That of the interface under a VLAN, or at a veth's other end; 0 if it is in another namespace.
  uint32_t lower = 0;
  bool lower_is_elsewhere = false;
  // It has neither a kind nor a parent device, as the host-only networks of VirtualBox and VMware.
  bool parentless = false;

  // All of 127.0.0.0/8 is the loopback interface's, though it lists one address, or none when down.
  bool Owns(const IpAddress& address) const;
  bool HasAddressIn(const Subnet& subnet) const;
  // An address that it does not list is in a subnet that holds every other.
  AddressState StateOf(const IpAddress& address) const;
  // Whether the address puts no other on the link, as a /32 without a peer.
  bool IsAlone(const IpAddress& address) const;
};

// Null if there is none with that index, or for 0.
const Interface* InterfaceAt(std::span<const Interface> interfaces, uint32_t index);
// The bridge or bond that `interface` is a port of, or null.
const Interface* PortOf(const Interface& interface, std::span<const Interface> interfaces);
// By its name or an alternative one, or null.
const Interface* InterfaceNamed(std::span<const Interface> interfaces, const std::string& name);

// The interfaces of the calling thread's network namespace.
absl::StatusOr<std::vector<Interface>> ListInterfaces();
// The first of them that owns `address`.
std::optional<Interface> FindInterface(const IpAddress& address);

// Checks that the kernel has a route to `destination` from the host of `source`, and chooses that
// host if it is unspecified. It sends nothing. Returns 0 or an errno value.
int LookUpRoute(SocketAddress destination, SocketAddress& source);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_INTERFACES_H_
