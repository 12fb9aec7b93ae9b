// Address handles, and the way back to the sender of a datagram.

#include <endian.h>
#include <netinet/ip.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "base/net/ip_address.h"
#include "lib/adapters/verbs/address_vectors.h"
#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/objects.h"

namespace metaroce::verbs {
namespace {

int FindDestination(const Context& context, const ibv_ah_attr& attr, Destination& destination) {
  AddressVectors addresses;
  if (const int error = addresses.Add(attr, context.gid_planes)) return error;
  const std::vector<Contact::Path> paths = addresses.Paths();
  if (paths.empty()) return Refuse(EINVAL, "it needs a source and a destination GID");
  const auto& [plane, host] = paths[0];
  if (!IsUnicast(host)) {
    return Refuse(EOPNOTSUPP, "%s is not one host, and there is no multicast",
                  FormatIpAddress(host).c_str());
  }
  if (IsIpv4(host) != IsIpv4(context.core->endpoints()[plane].host)) {
    return Refuse(EINVAL, "GID %d and %s are not of one IP version", attr.grh.sgid_index,
                  FormatIpAddress(host).c_str());
  }
  destination = {.plane = plane, .host = host, .dscp = DscpOf(attr)};
  return 0;
}

// Sets the two GIDs of the answer to a packet. False if that was not sent to one of our GIDs.
bool Reverse(const Context& context, const IpAddress& source, const IpAddress& destination,
             ibv_global_route& route) {
  const std::vector<Endpoint> endpoints = context.core->endpoints();
  const auto found = std::ranges::find_if(
      context.gid_planes, [&](uint8_t plane) { return endpoints[plane].host == destination; });
  if (found == context.gid_planes.end()) return false;
  route.sgid_index = found - context.gid_planes.begin();
  route.dgid = std::bit_cast<ibv_gid>(source);
  return true;
}

// Before an IPv4 header the bytes may be anything, so the version alone does not tell the two
// apart.
int FindWayBack(const Context& context, const ibv_grh& grh, ibv_global_route& route) {
  const uint32_t first_word = be32toh(grh.version_tclass_flow);
  if (first_word >> 28 == 6 && Reverse(context, std::bit_cast<IpAddress>(grh.sgid),
                                       std::bit_cast<IpAddress>(grh.dgid), route)) {
    route.flow_label = first_word & 0xfffff;
    route.traffic_class = static_cast<uint8_t>(first_word >> 20);
    route.hop_limit = grh.hop_limit;
    return 0;
  }
  ip header;
  std::memcpy(&header, reinterpret_cast<const std::byte*>(&grh) + sizeof(grh) - sizeof(header),
              sizeof(header));
  if (header.ip_v == 4 &&
      Reverse(context, ToIpAddress(header.ip_src), ToIpAddress(header.ip_dst), route)) {
    route.traffic_class = header.ip_tos;
    route.hop_limit = header.ip_ttl;
    return 0;
  }
  return Refuse(EINVAL, "the GRH is not the IP header of a packet to one of our GIDs");
}

}  // namespace

extern "C" {

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  return CreateCall<ibv_ah>(__func__, pd, [&](Context& context, ibv_ah*& result) {
    Destination destination;
    if (const int error = FindDestination(context, *attr, destination)) return error;
    if (context.ahs.size() == kMaxAhs) return Refuse(ENOMEM, "max_ah is %u", kMaxAhs);
    result = context.ahs.Add(
        std::make_unique<Ah>(Ah{{pd->context, pd, context.next_handle++}, destination}));
    ++static_cast<Pd*>(pd)->users;
    return 0;
  });
}

// A post copies the destination, so requests under way do not need the handle.
int ibv_destroy_ah(ibv_ah* ah) {
  return DestroyCall(__func__, ah, [&](Context& context) {
    const std::lock_guard hold(context.control);
    --static_cast<Pd*>(ah->pd)->users;
    context.ahs.Take(*static_cast<Ah*>(ah));
    return 0;
  });
}

int ibv_init_ah_from_wc(ibv_context* context, uint8_t port_num, ibv_wc* wc, ibv_grh* grh,
                        ibv_ah_attr* ah_attr) {
  return MinusOneIf(ControlCall(__func__, context, [&](const Context& self) {
    if (port_num != kPort) return Refuse(EINVAL, "there is only port 1");
    if ((wc->wc_flags & IBV_WC_GRH) == 0 || grh == nullptr) {
      return Refuse(EINVAL, "it needs the completion of a datagram's receive, and its GRH");
    }
    *ah_attr = {};
    ah_attr->is_global = 1;
    ah_attr->port_num = port_num;
    ah_attr->sl = wc->sl;
    return FindWayBack(self, *grh, ah_attr->grh);
  }));
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, uint8_t port_num) {
  ibv_ah_attr attr;
  if (OwnerOf(__func__, HandleOf(pd)) == nullptr ||
      ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr) != 0) {
    return nullptr;
  }
  return ibv_create_ah(pd, &attr);
}

}  // extern "C"

}  // namespace metaroce::verbs
