#include "tools/devices/links.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <array>
#include <cstring>
#include <optional>
#include <string_view>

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

bool AskInterface(const UniqueFd& socket, const std::string& name, uint32_t what, ifreq& request) {
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  return ioctl(socket.get(), what, &request) == 0;
}

// The requests are structures of words with a tail of any length, which C++ cannot declare.
bool AskEthtool(const UniqueFd& socket, const std::string& name, std::vector<uint32_t>& words) {
  ifreq request = {};
  request.ifr_data = reinterpret_cast<char*>(words.data());
  return AskInterface(socket, name, SIOCETHTOOL, request);
}

// The driver's word comes first, because IFF_RUNNING lags by up to a second.
bool HasCarrier(const UniqueFd& socket, const std::string& name) {
  std::vector<uint32_t> link = {ETHTOOL_GLINK, 0};
  if (AskEthtool(socket, name, link)) return link[1] != 0;
  ifreq request = {};
  return AskInterface(socket, name, SIOCGIFFLAGS, request) &&
         (request.ifr_flags & IFF_RUNNING) != 0;
}

// In the order of their bits, which differs between kernels.
std::vector<std::string> FeatureNames(const UniqueFd& socket, const std::string& name) {
  constexpr size_t kWordsEach = ETH_GSTRING_LEN / sizeof(uint32_t);
  std::vector<uint32_t> sets = {ETHTOOL_GSSET_INFO, 0, 0, 0, 0};
  const uint64_t mask = uint64_t{1} << ETH_SS_FEATURES;
  std::memcpy(&sets[2], &mask, sizeof(mask));
  if (!AskEthtool(socket, name, sets)) return {};

  const uint32_t count = sets[4];
  std::vector<uint32_t> strings = {ETHTOOL_GSTRINGS, ETH_SS_FEATURES, count};
  strings.resize(3 + count * kWordsEach);
  if (count == 0 || !AskEthtool(socket, name, strings)) return {};
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i) {
    const auto* text = reinterpret_cast<const char*>(&strings[3 + i * kWordsEach]);
    names.emplace_back(text, strnlen(text, ETH_GSTRING_LEN));
  }
  return names;
}

std::vector<Offload> QueryOffloads(const UniqueFd& socket, const std::string& name) {
  // Each 32 features have four words: available, requested, active and never changed.
  const std::vector<std::string> names = FeatureNames(socket, name);
  const auto blocks = static_cast<uint32_t>((names.size() + 31) / 32);
  std::vector<uint32_t> words = {ETHTOOL_GFEATURES, blocks};
  words.resize(2 + 4 * blocks);
  if (names.empty() || !AskEthtool(socket, name, words)) return {};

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
          .carrier = HasCarrier(socket, interface.name),
          .mbps = claim ? udp::BelievedMbps(*claim, udp::MayBeVirtualMachine()) : 0,
          .offloads = QueryOffloads(socket, interface.name)};
}

}  // namespace metaroce::devices
