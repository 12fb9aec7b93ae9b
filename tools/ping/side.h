// What each end tells the other about itself.

#ifndef METAROCE_TOOLS_PING_SIDE_H_
#define METAROCE_TOOLS_PING_SIDE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/ip_address.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"

namespace metaroce::ping {

struct Port {
  Endpoint endpoint = {};
  uint32_t max_pdu = 0;
  bool carrier = true;
  uint32_t mbps = 0;  // 0 if unknown.
  // Of a server: how many of the counted probes came from each of the client's ports.
  std::array<uint32_t, kMaxPlanes> heard = {};
  // Of a server: the source of those probes, if that was not the address of the client's port.
  std::optional<IpAddress> translated_source = {};
  // Why it did not open. The rest then means nothing.
  std::string error = {};
  bool limits_mtu = true;  // As in udp::Plane.

  friend bool operator==(const Port&, const Port&) = default;
};

// Provider::ExplainSilence() for one of a side's ports and one of its peer's.
struct Explanation {
  uint32_t port = 0;
  uint32_t peer_port = 0;
  // Whether any of the side's probes arrived on the wrong interface.
  bool misdirected = false;
  std::string text = {};

  friend bool operator==(const Explanation&, const Explanation&) = default;
};

struct Side {
  std::string provider = {};
  // It names no QP, and only tells this run's packets from any others (§8.7).
  uint32_t qp_number = 0;
  uint32_t mtu = 4096;                  // The setting.
  uint64_t receive_capacity_bytes = 0;  // 0 if there is no limit.
  std::vector<Port> ports = {};
  std::vector<Explanation> explanations = {};

  bool uses_udp() const { return provider == "udp" || provider == "dpdk"; }

  friend bool operator==(const Side&, const Side&) = default;
};

// A side whose ports all carry the provider's `max_pdu`.
Side SideOf(const Provider& provider, uint32_t qp_number, uint32_t mtu);
void UpdateLinks(const Provider& provider, Side& side);
// Asks about every wired pair, since a server cannot know whose answers were lost.
void UpdateExplanations(const Provider& provider, const Side& peer, const Wiring& wiring,
                        Side& side);

// The text is short, since it may have to cross a plane that drops large packets.
std::string Encode(const Side& side);
absl::StatusOr<Side> DecodeSide(std::string_view text);

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_SIDE_H_
