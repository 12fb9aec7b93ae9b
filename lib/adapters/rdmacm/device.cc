#include "lib/adapters/rdmacm/device.h"

#include <algorithm>
#include <bit>
#include <cerrno>

#include "base/net/interfaces.h"
#include "base/process/errors.h"

namespace metaroce::cm {
namespace {

// A wildcard takes a descriptor for each, and some hosts have hundreds of addresses.
constexpr size_t kMaxOtherHosts = 32;

}  // namespace

std::unique_ptr<Device> Device::Open() {
  ibv_device** list = ibv_get_device_list(nullptr);
  if (list == nullptr) return nullptr;
  errno = ENODEV;
  ibv_context* context = list[0] == nullptr ? nullptr : ibv_open_device(list[0]);
  int error = errno;
  ibv_free_device_list(list);
  if (context != nullptr) {
    auto device = std::make_unique<Device>(context);
    error = device->Describe();
    if (error == 0) return device;
  }
  errno = error;
  return nullptr;
}

Device::~Device() {
  if (default_pd_ != nullptr) ibv_dealloc_pd(default_pd_);
  ibv_close_device(context_);
}

int Device::Describe() {
  ibv_device_attr limits = {};
  ibv_port_attr port = {};
  if (const int error = ibv_query_device(context_, &limits)) return error;
  if (const int error = ibv_query_port(context_, kPort, &port)) return error;
  mtu_ = port.active_mtu;
  max_responder_resources_ = std::min(limits.max_qp_rd_atom, UINT8_MAX);
  max_initiator_depth_ = std::min(limits.max_qp_init_rd_atom, UINT8_MAX);

  for (int index = 0; index < std::min(port.gid_tbl_len, UINT8_MAX); ++index) {
    ibv_gid gid = {};
    if (ibv_query_gid(context_, kPort, index, &gid) != 0) continue;
    SocketAddress address = {std::bit_cast<IpAddress>(gid)};
    // A GID does not say which interface a link-local address is on.
    if (IsIpv6LinkLocal(address.host)) {
      address.scope = FindInterface(address.host).value_or(Interface()).index;
    }
    if (!IsUnspecified(address.host)) planes_.push_back({address, static_cast<uint8_t>(index)});
  }
  if (planes_.empty()) return ENODEV;
  FindOtherHosts();
  default_pd_ = ibv_alloc_pd(context_);
  return default_pd_ == nullptr ? errno : 0;
}

void Device::FindOtherHosts() {
  const std::vector<Interface> interfaces = ListInterfaces().value_or(std::vector<Interface>());
  for (const Plane& plane : planes_) {
    const IpAddress& own = plane.address.host;
    for (const Interface& interface : interfaces) {
      if (IsLoopback(own) || !(interface.loopback || interface.Owns(own))) continue;
      for (const IpAddress& host : interface.addresses) {
        if (IsIpv4(host) != IsIpv4(own) || IsLoopback(host) || IsIpv6LinkLocal(host)) continue;
        if (Find(host) != nullptr || other_hosts_.size() == kMaxOtherHosts) continue;
        other_hosts_.emplace(host, interface.loopback ? nullptr : &plane);
      }
    }
  }
}

bool Device::loopback_only() const {
  return std::all_of(planes_.begin(), planes_.end(),
                     [](const Plane& plane) { return IsLoopback(plane.address.host); });
}

const Device::Plane* Device::Find(const IpAddress& host) const {
  for (const Plane& plane : planes_) {
    if (plane.address.host == host) return &plane;
  }
  return nullptr;
}

bool Device::Serves(const IpAddress& host) const {
  return Find(host) != nullptr || other_hosts_.contains(host);
}

const Device::Plane& Device::PlaneOf(const IpAddress& host, const IpAddress& peer) const {
  const Plane* plane = Find(host);
  if (plane == nullptr && other_hosts_.contains(host)) plane = other_hosts_.at(host);
  if (plane == nullptr && IsUnicast(peer) && !IsLoopback(peer)) plane = Nearest({peer});
  return plane == nullptr ? planes_.front() : *plane;
}

std::vector<SocketAddress> Device::WildcardHosts(bool ipv4, bool ipv6) const {
  std::vector<SocketAddress> hosts;
  const auto add = [&](const SocketAddress& address) {
    const bool known = std::find(hosts.begin(), hosts.end(), address) != hosts.end();
    if (!known && (IsIpv4(address.host) ? ipv4 : ipv6)) hosts.push_back(address);
  };
  for (const Plane& plane : planes_) add(plane.address);
  for (const auto& [host, plane] : other_hosts_) add({host});
  add({kLoopbackIpv4});
  add({kOwnNameHost});
  add({kLoopbackIpv6});
  return hosts;
}

// The longest common prefix finds the plane on the destination's subnet, if there is one.
const Device::Plane* Device::Nearest(const SocketAddress& destination) const {
  const Plane* nearest = nullptr;
  int longest = -1;
  for (const Plane& plane : planes_) {
    if (IsIpv4(plane.address.host) != IsIpv4(destination.host) || IsLoopback(plane.address.host))
      continue;
    const int bits = CommonPrefixBits(plane.address.host, destination.host);
    if (bits > longest) nearest = &plane, longest = bits;
  }
  return nearest;
}

int Device::Route(const SocketAddress& destination, SocketAddress& source) const {
  if (!IsLoopback(destination.host) && loopback_only()) return ENODEV;
  if (IsUnspecified(source.host)) {
    const Plane* plane = Find(destination.host);
    if (plane == nullptr) {
      SocketAddress routed = source;
      const int error = LookUpRoute(destination, routed);
      if (IsOutOfDescriptors(error)) return error;
      if (IsLoopback(destination.host) || (error == 0 && Serves(routed.host))) {
        source = routed;
        return error;
      }
      plane = Nearest(destination);
    }
    if (plane == nullptr) return ENODEV;
    source = {plane->address.host, source.port, plane->address.scope};
  }
  return LookUpRoute(destination, source);
}

}  // namespace metaroce::cm
