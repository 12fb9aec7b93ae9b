#include "providers/udp/link_rate.h"

#include <linux/ethtool.h>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <span>

#include "base/net/interface_ioctl.h"

namespace metaroce::udp {
namespace {

// Emulated cards list modes as real ones do, and the fastest of them, vmxnet3, claims this.
constexpr uint32_t kMostEmulatedMbps = 10000;

// The settings are followed by three masks of up to 127 words, of which the first is "supported".
constexpr size_t kSettingsWords = sizeof(ethtool_link_settings) / sizeof(uint32_t);
using SettingsBuffer = std::array<uint32_t, kSettingsWords + 3 * INT8_MAX>;

bool Ask(const UniqueFd& socket, uint32_t interface, SettingsBuffer& buffer,
         ethtool_link_settings& settings) {
  settings.cmd = ETHTOOL_GLINKSETTINGS;
  std::memcpy(buffer.data(), &settings, sizeof(settings));
  if (!AskEthtool(socket, interface, buffer)) return false;
  std::memcpy(&settings, buffer.data(), sizeof(settings));
  return true;
}

}  // namespace

std::optional<RateClaim> QueryRate(const UniqueFd& socket, uint32_t interface) {
  SettingsBuffer buffer = {};
  ethtool_link_settings settings = {};
  // The first answer holds only the size of a mask, negated.
  if (!Ask(socket, interface, buffer, settings)) return std::nullopt;
  settings.link_mode_masks_nwords = static_cast<int8_t>(-settings.link_mode_masks_nwords);
  if (!Ask(socket, interface, buffer, settings) || settings.link_mode_masks_nwords <= 0) {
    return std::nullopt;
  }
  const auto modes = std::span(buffer).subspan(kSettingsWords, settings.link_mode_masks_nwords);
  return RateClaim{
      .mbps = settings.speed == static_cast<uint32_t>(SPEED_UNKNOWN) ? 0 : settings.speed,
      .full_duplex = settings.duplex == DUPLEX_FULL,
      .has_modes =
          std::any_of(modes.begin(), modes.end(), [](uint32_t word) { return word != 0; })};
}

// The driver's answer comes first, because the interface's flags lag by up to a second.
bool HasCarrier(const UniqueFd& socket, uint32_t interface) {
  std::array<uint32_t, 2> link = {ETHTOOL_GLINK, 0};
  return AskEthtool(socket, interface, link) ? link[1] != 0 : IsRunning(socket, interface);
}

bool MayBeVirtualMachine() {
#if defined(__x86_64__) || defined(__i386__)
  constexpr unsigned kHypervisorPresent = 1U << 31;
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) == 0 || (ecx & kHypervisorPresent) != 0;
#else
  return true;
#endif
}

uint32_t BelievedMbps(const RateClaim& claim, bool virtual_machine) {
  if (!claim.has_modes || !claim.full_duplex) return 0;
  return virtual_machine && claim.mbps <= kMostEmulatedMbps ? 0 : claim.mbps;
}

}  // namespace metaroce::udp
