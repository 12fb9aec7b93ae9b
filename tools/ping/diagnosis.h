// Finds the faults of each plane in its measurements.

#ifndef METAROCE_TOOLS_PING_DIAGNOSIS_H_
#define METAROCE_TOOLS_PING_DIAGNOSIS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "metaroce/config.h"
#include "tools/ping/measurement.h"
#include "tools/ping/side.h"

namespace metaroce::ping {

struct Survey {
  Side client = {};
  Side server = {};
  // Whether the server reported at the end how many probes reached it.
  bool tallied = false;
  Wiring wiring = kPlanarWiring;
  std::vector<Measurement> planes = {};
  uint32_t udp_port = Config().udp_port;  // The setting.
  bool server_has_udp_port = true;
  size_t psp_bytes = 0;  // What PSP adds to each PDU.

  const Port& client_port(const Measurement& plane) const {
    return client.ports[plane.client_port];
  }
  const Port& server_port(const Measurement& plane) const {
    return server.ports[plane.server_port];
  }
  // How many of the plane's counted probes reached the server.
  std::optional<uint32_t> Arrived(const Measurement& plane) const;
  // The payload of a QP's full packets (docs/api.md#mtu): as the ends' settings and interfaces
  // allow, and as the widest plane then lowers it.
  uint32_t MtuOfEnds() const;
  uint32_t QpMtu() const;
  // How those packets fare on a plane whose largest PDU was measured.
  enum class Fit : uint8_t { kWhole, kLowered, kFragments, kDropped };
  Fit FitOn(const Measurement& plane) const;
  // "2", or "2:3" where a port is not wired to the peer's of the same number alone.
  std::string NameOf(const Measurement& plane) const;
};

struct Finding {
  std::string kind = {};             // For programs; docs/fabric.md lists them.
  std::optional<size_t> plane = {};  // An index into Survey::planes.
  std::string headline = {};         // "plane 2 is dead".
  std::string detail = {};
};

std::vector<Finding> Diagnose(const Survey& survey, const Plan& plan);

// OK if there is none, and otherwise their headlines.
absl::Status StatusOf(const std::vector<Finding>& findings);

// "35.2 us" or "12.4 ms".
std::string Microseconds(double us);

// What the round trip says of the distance.
struct Distance {
  double rtt_us = 0;  // The least on a typical plane.
  double km = 0;      // At most: the hosts and switches take some of the time.
  // The profile that the configuration chooses for the server (§10.2), or "".
  std::string configured_profile = {};
};

// Nothing if no plane answered.
std::optional<Distance> JudgeDistance(const Survey& survey, const Config& config);

// The settings of `config`, under the profile that it chooses for the server.
TransportConfig SettingsFor(const Config& config, const Side& server);

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_DIAGNOSIS_H_
