#include "lib/adapters/rdmacm/device.h"

#include <ifaddrs.h>

#include <algorithm>
#include <bit>

#include "base/unique_fd.h"

namespace metaroce::cm {
namespace {

// A GID does not say which interface a link-local address is on.
uint32_t ScopeOf(const Host& host) {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return 0;
  uint32_t scope = 0;
  for (const ifaddrs* each = list; each != nullptr && scope == 0; each = each->ifa_next) {
    if (each->ifa_addr == nullptr) continue;
    const Address address = Address::From(each->ifa_addr).value_or(Address{});
    if (address.host == host) scope = address.scope;
  }
  freeifaddrs(list);
  return scope;
}

int CommonPrefixBits(const Host& a, const Host& b) {
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin());
  const int whole = 8 * (in_a - a.begin());
  return in_a == a.end() ? whole : whole + std::countl_zero<uint8_t>(*in_a ^ *in_b);
}

// Connecting a datagram socket consults the routes, and sends nothing.
int AskKernel(Address destination, Address& source) {
  const UniqueFd fd(socket(destination.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!fd.valid()) return errno;
  if (!source.any()) {
    if (const int error = Address{source.host, 0, source.scope}.Apply(bind, fd.get())) return error;
  }
  destination.port = 1;
  if (const int error = destination.Apply(connect, fd.get())) return error;
  const Address chosen = Address::LocalOf(fd.get());
  source = {chosen.host, source.port, chosen.scope};
  return 0;
}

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
    Address address = {std::bit_cast<Host>(gid)};
    if (address.link_local()) address.scope = ScopeOf(address.host);
    if (!address.any()) planes_.push_back({address, static_cast<uint8_t>(index)});
  }
  if (planes_.empty()) return ENODEV;
  default_pd_ = ibv_alloc_pd(context_);
  return default_pd_ == nullptr ? errno : 0;
}

bool Device::loopback_only() const {
  return std::all_of(planes_.begin(), planes_.end(),
                     [](const Plane& plane) { return plane.address.loopback(); });
}

const Device::Plane* Device::Find(const Host& host) const {
  for (const Plane& plane : planes_) {
    if (plane.address.host == host) return &plane;
  }
  return nullptr;
}

const Device::Plane& Device::PlaneOf(const Host& host) const {
  const Plane* plane = Find(host);
  return plane == nullptr ? planes_.front() : *plane;
}

std::vector<Address> Device::WildcardHosts(bool ipv4, bool ipv6) const {
  std::vector<Address> hosts;
  const auto add = [&](const Address& address) {
    const bool known = std::find(hosts.begin(), hosts.end(), address) != hosts.end();
    if (!known && (address.ipv4() ? ipv4 : ipv6)) hosts.push_back(address);
  };
  for (const Plane& plane : planes_) add(plane.address);
  add({kLoopbackIpv4});
  add({kLoopbackIpv6});
  return hosts;
}

// The longest common prefix finds the plane on the destination's subnet, if there is one.
const Device::Plane* Device::Nearest(const Address& destination) const {
  const Plane* nearest = nullptr;
  int longest = -1;
  for (const Plane& plane : planes_) {
    if (plane.address.ipv4() != destination.ipv4() || plane.address.loopback()) continue;
    const int bits = CommonPrefixBits(plane.address.host, destination.host);
    if (bits > longest) nearest = &plane, longest = bits;
  }
  return nearest;
}

int Device::Route(const Address& destination, Address& source) const {
  if (!destination.loopback() && loopback_only()) return ENODEV;
  if (source.any()) {
    const Plane* plane = Find(destination.host);
    if (plane == nullptr) {
      Address routed = source;
      const int error = AskKernel(destination, routed);
      if (destination.loopback() || (error == 0 && Find(routed.host) != nullptr)) {
        source = routed;
        return error;
      }
      plane = Nearest(destination);
    }
    if (plane == nullptr) return ENODEV;
    source = {plane->address.host, source.port, plane->address.scope};
  }
  return AskKernel(destination, source);
}

}  // namespace metaroce::cm
