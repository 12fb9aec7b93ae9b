
#include "lib/command/json.h"
#include "tools/devices/advice.h"
#include "tools/devices/host.h"

namespace metaroce::devices {
namespace {

using cli::Json, cli::OrNull;

Json ToJson(const ProviderEntry& provider) {
  return {{"name", provider.name}, {"available", provider.available}, {"detail", provider.detail}};
}

Json ToJson(const RdmaPort& port) {
  return {{"device", port.device},
          {"port", port.port},
          {"state", port.state},
          {"link_layer", port.link_layer},
          {"rate", port.rate}};
}

Json ToJson(const Link& link) {
  Json addresses = Json::array();
  for (const IpAddress& ip : link.interface.addresses) addresses.push_back(FormatIpAddress(ip));
  Json offloads = Json::object();
  for (const Offload& offload : link.offloads) offloads[offload.name] = offload.on;
  return {{"name", link.interface.name},
          {"state", link.state()},
          {"gbps", link.mbps == 0 ? Json() : Json(link.mbps / 1e3)},
          {"link_mtu", link.interface.mtu},
          {"mtu", AllowedMtu(link.interface)},
          {"addresses", addresses},
          {"offloads", offloads}};
}

Json ToJson(const PlaneEntry& plane) {
  return {{"name", plane.name},
          {"interface", plane.link ? Json(plane.link->interface.name) : Json()},
          {"state", plane.link ? Json(plane.link->state()) : Json()},
          {"address", OrNull(plane.address)},
          {"mtu", plane.address.empty() ? Json() : Json(plane.mtu)},
          {"error", OrNull(plane.error)}};
}

Json ToJson(const Advice& advice) {
  return {{"kind", advice.kind}, {"text", advice.text}, {"command", OrNull(advice.command)}};
}

template <typename T>
Json ToJson(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(ToJson(item));
  return list;
}

}  // namespace

std::string JsonReport(const Host& host) {
  const Limits& limits = host.limits;
  const Json report = {{"provider", host.config.provider},
                       {"providers", ToJson(host.providers)},
                       {"rdma_ports", ToJson(host.rdma_ports)},
                       {"interfaces", ToJson(host.links)},
                       {"planes", ToJson(host.planes)},
                       {"limits",
                        {{"receive_buffer_bytes", limits.receive_buffer_bytes},
                         {"send_buffer_bytes", limits.send_buffer_bytes},
                         {"udp_gso", limits.udp_gso},
                         {"udp_gro", limits.udp_gro},
                         {"open_files", limits.open_files}}},
                       {"advice", ToJson(Advise(host))},
                       {"error", OrNull(std::string(host.status.message()))}};
  return cli::JsonLine(report, /*only_ascii=*/true);
}

}  // namespace metaroce::devices
