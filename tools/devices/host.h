// All that `metaroce devices` finds out. Finding it sends no packet and changes nothing.

#ifndef METAROCE_TOOLS_DEVICES_HOST_H_
#define METAROCE_TOOLS_DEVICES_HOST_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "providers/udp/host_faults.h"
#include "tools/devices/links.h"
#include "tools/devices/providers.h"

namespace metaroce::devices {

struct PlaneEntry {
  std::string name = {};  // As configured.
  // The rest is known only for the provider `udp`, and from `address` on only without an error.
  std::string error = {};
  std::optional<Link> link = {};
  std::string address = {};
  uint32_t mtu = 0;  // The largest payload, as AllowedMtu().
  bool routed = false;
  bool limits_mtu = true;  // As in udp::Plane.
};

struct Limits {
  // What the kernel grants a socket that asks for `socket_buffer_bytes`.
  uint64_t receive_buffer_bytes = 0;
  uint64_t send_buffer_bytes = 0;
  // Whether it has UDP_SEGMENT and UDP_GRO.
  bool udp_gso = true;
  bool udp_gro = true;
  uint64_t open_files = 0;
  uint64_t hard_open_files = 0;
};

struct Host {
  Config config = {};
  std::vector<uint32_t> key_ids = {};
  std::vector<ProviderEntry> providers = {};
  std::vector<RdmaPort> rdma_ports = {};
  std::vector<PlaneEntry> planes = {};
  std::vector<Link> links = {};
  Limits limits = {};
  // What to name in place of loopback.
  std::vector<std::string> suggested_planes = {};
  // Of the planes, or while those are all loopback, of the suggested ones.
  std::vector<udp::HostFault> faults = {};
  // Why the provider or a plane would not open, as far as that shows without trying.
  absl::Status status = {};
};

absl::StatusOr<Host> Survey(const Config& config);

bool IsOnLoopback(const Host& host);

// The largest payload on a plane that names this interface, or 0 if it is too small for any.
uint32_t AllowedMtu(const Host& host, const Interface& interface);
// What a QP uses of that, with a peer like this host.
uint32_t QpMtu(const Host& host, uint32_t allowed);

// What the command prints. Both include the advice.
std::string TableReport(const Host& host);
std::string JsonReport(const Host& host);

struct Advice {
  std::string kind = {};  // For programs; docs/fabric.md lists them.
  std::string text = {};
  std::string command = {};  // That fixes it, if one can.
};

// What would limit the provider `udp`. It is about the planes' interfaces, or while those are all
// loopback, about the ones that could be planes.
std::vector<Advice> Advise(const Host& host);

}  // namespace metaroce::devices

#endif  // METAROCE_TOOLS_DEVICES_HOST_H_
