#include "providers/dpdk/plane_name.h"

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

}  // namespace

std::optional<IpAddress> PlaneName::NextHop(const IpAddress& host) const {
  if (IsIpv4(host) != IsIpv4(address)) return std::nullopt;
  const bool on_link = IsIpv6LinkLocal(host) || CommonPrefixBits(host, address) >= prefix_bits;
  return on_link ? host : gateway;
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
  const std::optional<IpAddress> address = ParseIpAddress(host);
  if (!address || !IsUnicast(*address) || IsLoopback(*address)) {
    return refuse("has no address that a port can take");
  }
  plane.address = *address;
  const uint32_t most = IsIpv4(*address) ? 32 : 128;
  if (!absl::SimpleAtoi(prefix, &plane.prefix_bits) || plane.prefix_bits > most) {
    return refuse("has no valid prefix length");
  }
  plane.prefix_bits += 128 - most;

  if (!absl::StrContains(rest, '@')) return plane;
  plane.gateway = ParseIpAddress(gateway);
  if (!plane.gateway || !IsUnicast(*plane.gateway) || plane.gateway == address ||
      IsIpv4(*plane.gateway) != IsIpv4(*address)) {
    return refuse("needs another address of the same family as its gateway");
  }
  return plane;
}

}  // namespace metaroce::dpdk
