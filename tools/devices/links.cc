#include "tools/devices/links.h"

#include <linux/ethtool.h>

#include <array>
#include <cstring>
#include <optional>
#include <string_view>

#include "base/net/interface_ioctl.h"
#include "providers/udp/link_rate.h"

namespace metaroce::devices {
namespace {

struct KnownOffload {
  const char* name;
  // The kernel's features, of which any one will do.
  std::array<std::string_view, 2> features;
};

constexpr KnownOffload kOffloads[] = {
    {"tx", {"tx-checksum-ip-generic", "tx-checksum-ipv4"}},
    {"rx", {"rx-checksum"}},
    {"sg", {"tx-scatter-gather"}},
    {"gso", {"tx-generic-segmentation"}},
    {"tx-udp-segmentation", {"tx-udp-segmentation"}},
    {"gro", {"rx-gro"}},
};

// In the order of their bits, which differs between kernels.
std::vector<std::string> FeatureNames(const UniqueFd& socket, uint32_t interface) {
  constexpr size_t kWordsEach = ETH_GSTRING_LEN / sizeof(uint32_t);
  std::vector<uint32_t> sets = {ETHTOOL_GSSET_INFO, 0, 0, 0, 0};
  const uint64_t mask = uint64_t{1} << ETH_SS_FEATURES;
  std::memcpy(&sets[2], &mask, sizeof(mask));
  if (!AskEthtool(socket, interface, sets)) return {};

  const uint32_t count = sets[4];
  std::vector<uint32_t> strings = {ETHTOOL_GSTRINGS, ETH_SS_FEATURES, count};
  strings.resize(3 + count * kWordsEach);
  if (count == 0 || !AskEthtool(socket, interface, strings)) return {};
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i) {
    const auto* text = reinterpret_cast<const char*>(&strings[3 + i * kWordsEach]);
    names.emplace_back(text, strnlen(text, ETH_GSTRING_LEN));
  }
  return names;
}

std::vector<Offload> QueryOffloads(const UniqueFd& socket, uint32_t interface) {
  // Each 32 features have four words: available, requested, active and never changed.
  const std::vector<std::string> names = FeatureNames(socket, interface);
  const auto blocks = static_cast<uint32_t>((names.size() + 31) / 32);
  std::vector<uint32_t> words = {ETHTOOL_GFEATURES, blocks};
  words.resize(2 + 4 * blocks);
  if (names.empty() || !AskEthtool(socket, interface, words)) return {};

  std::vector<Offload> offloads;
  for (const KnownOffload& known : kOffloads) {
    Offload offload = {.name = known.name, .on = false, .fixed = true};
    for (size_t bit = 0; bit < names.size(); ++bit) {
      if (names[bit].empty()) continue;
      if (names[bit] != known.features[0] && names[bit] != known.features[1]) continue;
      const uint32_t* block = &words[2 + 4 * (bit / 32)];
      if ((block[0] >> bit % 32 & 1) != 0) offload.fixed = false;
      if ((block[2] >> bit % 32 & 1) != 0) offload.on = true;
    }
    offloads.push_back(offload);
  }
  return offloads;
}

}  // namespace

Link QueryLink(const UniqueFd& socket, const Interface& interface) {
  const std::optional<udp::RateClaim> claim = udp::QueryRate(socket, interface.index);
  return {.interface = interface,
          .carrier = udp::HasCarrier(socket, interface.index),
          .mbps = claim ? udp::BelievedMbps(*claim, udp::MayBeVirtualMachine()) : 0,
          .offloads = QueryOffloads(socket, interface.index)};
}

}  // namespace metaroce::devices
