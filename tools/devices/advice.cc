#include "tools/devices/host.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text/units.h"
#include "tools/support/packet_size.h"

namespace metaroce::devices {
namespace {

using AdviceList = std::vector<Advice>;

using udp::ShellWord;

// A NIC that was given an address is meant to be used.
bool IsUnplugged(const Link& link) {
  const Interface& interface = link.interface;
  return !link.working() && !interface.loopback && interface.kind != "bridge" &&
         !std::ranges::all_of(interface.addresses, IsLinkLocal);
}

void AdviseOnLoopback(const std::vector<std::string>& names, AdviceList& advice) {
  const std::string text = "A device listens on loopback only, where no other host reaches it. ";
  if (names.empty()) {
    advice.push_back(
        {"loopback", text + "No interface that leads to one is up and has an address."});
    return;
  }
  advice.push_back({"loopback", text + "Name the planes, in the same order on each host.",
                    "export METAROCE_PLANES=" + ShellWord(absl::StrJoin(names, ","))});
}

void AdviseOnState(const Link& link, uint32_t best_mbps, AdviceList& advice) {
  const std::string& name = link.interface.name;
  if (!link.interface.up) {
    advice.push_back({"link", name + " is down.", "sudo ip link set " + ShellWord(name) + " up"});
  } else if (!link.carrier) {
    advice.push_back({"link", name + " has no carrier. Check its cable and the switch's port.",
                      "ethtool " + ShellWord(name)});
  } else if (link.mbps != 0 && link.mbps < best_mbps) {
    advice.push_back({"rate",
                      absl::StrFormat("%s runs at %g Gbit/s, and another link at %g.", name,
                                      link.mbps / 1e3, best_mbps / 1e3),
                      absl::StrCat("sudo ethtool -s ", ShellWord(name), " speed ", best_mbps)});
  }
}

void AdviseOnMtu(const Link& link, uint32_t allowed, const Config& config, AdviceList& advice) {
  const uint32_t wanted = config.transport.mtu;
  if (allowed >= wanted) return;
  const Interface& interface = link.interface;
  advice.push_back(
      {"mtu",
       absl::StrFormat(
           "The link MTU of %s, %d, %s. Raise it here, on the switches and at the peers.",
           interface.name, interface.mtu,
           allowed == 0
               ? "is too small for any packet"
               : absl::StrCat("limits the payload of a packet to ", allowed,
                              link.working() ? " bytes on all planes" : " bytes once it is up",
                              ", where mtu is ", wanted)),
       absl::StrCat("sudo ip link set ", ShellWord(interface.name), " mtu ",
                    LinkMtuFor(wanted, config))});
}

void AdviseOnOffloads(const Link& link, AdviceList& advice) {
  const std::string& name = link.interface.name;
  std::vector<std::string> off;
  for (const Offload& offload : link.offloads) {
    if (offload.on) continue;
    if (!offload.fixed) {
      off.push_back(offload.name);
    } else if (offload.name == "tx") {
      advice.push_back({"offload", name + " cannot checksum what it sends, so each packet may take "
                                          "a send of its own."});
    }
  }
  if (off.empty()) return;
  advice.push_back(
      {"offload",
       absl::StrCat(name, " has offloads switched off (", absl::StrJoin(off, ", "),
                    "), so each packet costs more CPU."),
       absl::StrCat("sudo ethtool -K ", ShellWord(name), " ", absl::StrJoin(off, " on "), " on")});
}

void AdviseOnSockets(const Config& config, const Limits& limits, AdviceList& advice) {
  // The kernel holds twice the size in an int.
  const uint64_t wanted = std::min<uint64_t>(config.socket_buffer_bytes, INT32_MAX / 2);
  std::string caps;
  if (limits.receive_buffer_bytes < wanted) absl::StrAppend(&caps, " net.core.rmem_max=", wanted);
  if (limits.send_buffer_bytes < wanted) absl::StrAppend(&caps, " net.core.wmem_max=", wanted);
  if (!caps.empty()) {
    advice.push_back(
        {"socket_buffer",
         absl::StrFormat("A socket asks for %s, and gets %s to receive and %s to send. That limits "
                         "how far a receiver may fall behind.",
                         FormatSize(config.socket_buffer_bytes),
                         FormatSize(limits.receive_buffer_bytes),
                         FormatSize(limits.send_buffer_bytes)),
         "sudo sysctl -w" + caps});
  }
  if (!config.offload) {
    advice.push_back({"offload", "The setting offload is off, so GSO and GRO are not used.",
                      "export METAROCE_OFFLOAD=true"});
  } else if (!limits.udp_gso || !limits.udp_gro) {
    advice.push_back({"offload", "This kernel lacks GSO or GRO for UDP. Linux has both from 5.0."});
  }
}

void AdviseOnFiles(const Config& config, const Limits& limits, AdviceList& advice) {
  // A device gets up to half of the quarter of the limit that source ports may take.
  constexpr uint64_t kFilesPerPort = 8;
  const uint64_t needed = kFilesPerPort * config.source_ports;
  if (limits.open_files >= needed) return;
  const uint64_t ample = std::bit_ceil(needed);
  advice.push_back(
      {"open_files",
       absl::StrFormat("A process may open %d files. Source ports keep to a share of those, so a "
                       "device may get fewer than its %d, and spray over fewer paths.",
                       limits.open_files, config.source_ports),
       limits.hard_open_files >= needed
           ? absl::StrCat("ulimit -n ", std::min(ample, limits.hard_open_files))
           : absl::StrCat("sudo prlimit --pid $$ --nofile=", ample)});
}

}  // namespace

std::vector<Advice> Advise(const Host& host) {
  AdviceList advice;
  if (host.config.provider != "udp") return advice;

  const bool loopback = IsOnLoopback(host);
  const auto is_on = [](const Link& link, const PlaneEntry& plane) {
    return plane.link && !plane.routed && plane.link->interface.name == link.interface.name;
  };
  std::vector<Link> links;
  uint32_t best_mbps = 0;
  for (const Link& link : host.links) {
    const bool named = std::any_of(host.planes.begin(), host.planes.end(),
                                   [&](const PlaneEntry& plane) { return is_on(link, plane); });
    const bool suggested = std::ranges::count(host.suggested_planes, link.interface.name) > 0;
    if (std::ranges::count(host.faults, link.interface.name, &udp::HostFault::useless_interface) >
        0)
      continue;
    if (loopback ? suggested || IsUnplugged(link) : named) links.push_back(link);
    // Interfaces that are not named may belong to different networks.
    if (named) best_mbps = std::max(best_mbps, link.mbps);
  }

  if (loopback) AdviseOnLoopback(host.suggested_planes, advice);
  for (const udp::HostFault& fault : host.faults) {
    advice.push_back({fault.kind, fault.text + ".", fault.command});
  }
  for (const Link& link : links) {
    uint32_t allowed = AllowedMtu(host, link.interface);
    for (const PlaneEntry& plane : host.planes) {
      if (is_on(link, plane) && plane.error.empty()) allowed = std::min(allowed, plane.mtu);
    }
    AdviseOnState(link, best_mbps, advice);
    AdviseOnMtu(link, allowed, host.config, advice);
    AdviseOnOffloads(link, advice);
  }
  AdviseOnSockets(host.config, host.limits, advice);
  AdviseOnFiles(host.config, host.limits, advice);
  return advice;
}

}  // namespace metaroce::devices
