#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/net/key_ids.h"
#include "base/text/table.h"
#include "base/text/text.h"
#include "tools/devices/host.h"

namespace metaroce::devices {
namespace {

std::string RateCell(const Link& link) {
  return link.mbps == 0 ? "-" : absl::StrFormat("%g Gbit/s", link.mbps / 1e3);
}

std::string MtuCell(uint32_t mtu) { return mtu == 0 ? "none" : absl::StrCat(mtu); }

std::string ProviderTable(const Host& host) {
  TableRows rows = {{"Provider", "State"}};
  for (const ProviderEntry& provider : host.providers) {
    const char* present = provider.name == host.config.provider ? "chosen" : "available";
    rows.push_back({provider.name, provider.available ? present : "missing", provider.detail});
  }
  return FormatTable(rows);
}

std::string RdmaTable(const Host& host) {
  if (host.rdma_ports.empty()) return "There is no RDMA device; only ibverbs needs one.\n";
  TableRows rows = {{"RDMA device", "Port", "State", "Link layer", "Rate"}};
  for (const RdmaPort& port : host.rdma_ports) {
    rows.push_back({port.device, port.port, port.state, port.link_layer, port.rate});
  }
  return FormatTable(rows);
}

std::string PlaneTable(const Host& host) {
  if (host.planes.empty()) return "There is no plane.\n";
  TableRows rows = {{"Plane", "Interface", "State", "Rate", "Link MTU", "QP mtu", "Address"}};
  for (size_t i = 0; i < host.planes.size(); ++i) {
    const PlaneEntry& plane = host.planes[i];
    if (!plane.link || !plane.error.empty()) {
      rows.push_back({absl::StrCat(i), plane.name,
                      plane.error.empty() ? "known only once it is opened" : plane.error});
      continue;
    }
    const Link& link = *plane.link;
    rows.push_back({absl::StrCat(i), link.interface.name, link.state(), RateCell(link),
                    absl::StrCat(link.interface.mtu), MtuCell(QpMtu(host, plane.mtu)),
                    plane.address});
  }
  return FormatTable(rows);
}

std::string InterfaceTable(const Host& host) {
  TableRows rows = {{"Interface", "State", "Rate", "Link MTU", "QP mtu", "Addresses"}};
  const auto append = [](std::string* out, const IpAddress& ip) { *out += FormatIpAddress(ip); };
  for (const Link& link : host.links) {
    const Interface& interface = link.interface;
    rows.push_back(
        {interface.name, link.state(), RateCell(link), absl::StrCat(interface.mtu),
         MtuCell(QpMtu(host, AllowedMtu(host, interface))),
         interface.addresses.empty() ? "none" : absl::StrJoin(interface.addresses, " ", append)});
  }
  return FormatTable(rows);
}

std::string PspText(const Host& host) {
  if (host.key_ids.empty()) return "PSP is off, so traffic is in the clear.\n";
  return "PSP is on, with " + DescribeKeyIds(host.key_ids) + ".\n";
}

std::string AdviceText(const Host& host) {
  if (host.config.provider != "udp") return "Advice is given only for the provider udp.\n";
  std::string text;
  for (const Advice& advice : Advise(host)) {
    absl::StrAppend(&text, "- ", Printable(advice.text), "\n");
    if (!advice.command.empty()) absl::StrAppend(&text, "    ", advice.command, "\n");
  }
  if (!text.empty()) return "Advice\n" + text;
  return host.status.ok() ? "Nothing was found that would limit speed.\n"
                          : "A device would not open on these planes.\n";
}

}  // namespace

std::string TableReport(const Host& host) {
  return absl::StrJoin({ProviderTable(host), RdmaTable(host), InterfaceTable(host),
                        PlaneTable(host), PspText(host), AdviceText(host)},
                       "\n");
}

}  // namespace metaroce::devices
