#include <bit>

#include "base/net/key_ids.h"
#include "lib/command/json.h"
#include "tools/devices/host.h"

namespace metaroce::devices {
namespace {

using cli::Json, cli::JsonList, cli::OrNull;

Json ProviderJson(const ProviderEntry& provider) {
  return {{"name", provider.name}, {"available", provider.available}, {"detail", provider.detail}};
}

Json PortJson(const RdmaPort& port) {
  return {{"device", port.device},
          {"port", port.port},
          {"state", port.state},
          {"link_layer", port.link_layer},
          {"rate", port.rate}};
}

Json LinkJson(const Host& host, const Link& link) {
  Json offloads = Json::object();
  for (const Offload& offload : link.offloads) offloads[offload.name] = offload.on;
  return {{"name", link.interface.name},
          {"state", link.state()},
          {"gbps", link.mbps == 0 ? Json() : Json(link.mbps / 1e3)},
          {"link_mtu", link.interface.mtu},
          {"mtu", std::bit_floor(AllowedMtu(host, link.interface))},
          {"addresses", JsonList(link.interface.addresses, FormatIpAddress)},
          {"offloads", offloads}};
}

Json PlaneJson(const PlaneEntry& plane) {
  return {{"name", plane.name},
          {"interface", plane.link ? Json(plane.link->interface.name) : Json()},
          {"state", plane.link ? Json(plane.link->state()) : Json()},
          {"address", OrNull(plane.address)},
          {"mtu", plane.address.empty() ? Json() : Json(std::bit_floor(plane.mtu))},
          {"error", OrNull(plane.error)}};
}

Json QpMtuJson(const Host& host) {
  Json least;
  for (const PlaneEntry& plane : host.planes) {
    const uint32_t mtu = QpMtu(host, plane.mtu);
    if (plane.address.empty() || !plane.limits_mtu) continue;
    if (least.is_null() || mtu < least.get<uint32_t>()) least = mtu;
  }
  return least;
}

Json AdviceJson(const Advice& advice) {
  return {{"kind", advice.kind}, {"text", advice.text}, {"command", OrNull(advice.command)}};
}

}  // namespace

std::string JsonReport(const Host& host) {
  const Limits& limits = host.limits;
  const Json report = {
      {"provider", host.config.provider},
      {"psp", DescribeKeyIds(host.key_ids)},
      {"providers", JsonList(host.providers, ProviderJson)},
      {"rdma_ports", JsonList(host.rdma_ports, PortJson)},
      {"interfaces", JsonList(host.links, [&](const Link& link) { return LinkJson(host, link); })},
      {"planes", JsonList(host.planes, PlaneJson)},
      {"qp_mtu", QpMtuJson(host)},
      {"limits",
       {{"receive_buffer_bytes", limits.receive_buffer_bytes},
        {"send_buffer_bytes", limits.send_buffer_bytes},
        {"udp_gso", limits.udp_gso},
        {"udp_gro", limits.udp_gro},
        {"open_files", limits.open_files}}},
      {"advice", JsonList(Advise(host), AdviceJson)},
      {"error", OrNull(std::string(host.status.message()))}};
  return cli::JsonLine(report, /*only_ascii=*/true);
}

}  // namespace metaroce::devices
