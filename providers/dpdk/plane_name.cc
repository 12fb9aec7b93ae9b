#include "providers/dpdk/plane_name.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace metaroce::dpdk {
namespace {

std::pair<std::string, std::string> SplitAt(const std::string& text, char mark) {
  return absl::StrSplit(text, absl::MaxSplits(mark, 1));
}

bool IsOnLink(const PlaneName& plane, const IpAddress& host) {
  const size_t bytes = plane.prefix_bits / 8;
  const uint32_t bits = plane.prefix_bits % 8;
  return udp::IsIpv6LinkLocal(host) ||
         (std::equal(host.begin(), host.begin() + bytes, plane.address.begin()) &&
          (bits == 0 || (host[bytes] ^ plane.address[bytes]) >> (8 - bits) == 0));
}

}  // namespace

std::optional<IpAddress> PlaneName::NextHop(const IpAddress& host) const {
  if (udp::IsIpv4(host) != udp::IsIpv4(address)) return std::nullopt;
  return IsOnLink(*this, host) ? host : gateway;
}

absl::StatusOr<PlaneName> ParsePlaneName(const std::string& text, Encapsulation encapsulation) {
  const auto refuse = [&](const char* fault) {
    return absl::InvalidArgumentError(
        absl::StrCat("plane \"", absl::CHexEscape(text), "\" ", fault,
                     "; for dpdk write PORT=ADDRESS/PREFIX, and @GATEWAY if there is one, as in "
                     "0000:3b:00.0=10.0.1.2/24@10.0.1.1"));
  };
  const auto [port, rest] = SplitAt(text, '=');
  if (port.empty()) return refuse("names no port");
  PlaneName plane = {.port = port};
  if (rest.empty() && encapsulation != Encapsulation::kUdp) return plane;

  const auto [network, gateway] = SplitAt(rest, '@');
  const auto [host, prefix] = SplitAt(network, '/');
  const std::optional<IpAddress> address = udp::ParseIpAddress(host);
  if (!address || !udp::IsUnicast(*address) || udp::IsLoopback(*address)) {
    return refuse("has no address that a port can take");
  }
  plane.address = *address;
  const uint32_t most = udp::IsIpv4(*address) ? 32 : 128;
  if (!absl::SimpleAtoi(prefix, &plane.prefix_bits) || plane.prefix_bits > most) {
    return refuse("has no valid prefix length");
  }
  plane.prefix_bits += 128 - most;

  if (!absl::StrContains(rest, '@')) return plane;
  plane.gateway = udp::ParseIpAddress(gateway);
  if (!plane.gateway || !udp::IsUnicast(*plane.gateway) || plane.gateway == address ||
      udp::IsIpv4(*plane.gateway) != udp::IsIpv4(*address)) {
    return refuse("needs another address of the same family as its gateway");
  }
  return plane;
}

}  // namespace metaroce::dpdk
