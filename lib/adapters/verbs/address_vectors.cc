#include "lib/adapters/verbs/address_vectors.h"

#include <algorithm>

#include "lib/adapters/verbs/call.h"
#include "lib/adapters/verbs/limits.h"

namespace metaroce::verbs {
namespace {

template <typename Item>
bool Contains(const std::vector<Item>& items, const Item& item) {
  return std::ranges::find(items, item) != items.end();
}

template <typename Item>
void AddOnce(std::vector<Item>& items, const Item& item) {
  if (!Contains(items, item)) items.push_back(item);
}

}  // namespace

int AddressVectors::Add(const ibv_ah_attr& attr, std::span<const uint8_t> gid_planes) {
  if (attr.is_global == 0) {
    // The commonest mistake with any RoCE device, and programs report only "failed to modify QP".
    Log(LogLevel::kError,
        "the address vector has no GRH, which RoCE needs; give the program a GID index, "
        "such as -g 0 or -x 0");
    return EINVAL;
  }
  const uint8_t index = attr.grh.sgid_index;
  const Host host = std::to_array(attr.grh.dgid.raw);
  const bool has_source = attr.port_num != UINT8_MAX || index != UINT8_MAX;
  const bool has_destination = std::ranges::count(host, UINT8_MAX) != std::ssize(host);
  const bool pair = has_source && has_destination;

  if ((!has_source && !has_destination) || host == Host()) {
    return Refuse(EINVAL, "the destination GID is not an address");
  }
  if (has_source && (attr.port_num != kPort || index >= gid_planes.size())) {
    return Refuse(EINVAL, "port %d has no GID %d; port 1 has 0 to %zu", attr.port_num, index,
                  gid_planes.size() - 1);
  }
  const bool pooled = pairs_.empty() && !(sources_.empty() && destinations_.empty());
  if (pair ? pooled : !pairs_.empty()) {
    return Refuse(EINVAL, "a QP has either GID pairs or GID pools, not both");
  }
  if (has_destination && destinations_.size() == kMaxPlanes && !Contains(destinations_, host)) {
    return Refuse(EINVAL, "a QP has at most %zu destination GIDs", kMaxPlanes);
  }

  if (has_destination) AddOnce(destinations_, host);
  if (pair) AddOnce(pairs_, {gid_planes[index], host});
  if (!has_destination) AddOnce(sources_, gid_planes[index]);
  return 0;
}

std::vector<Contact::Path> AddressVectors::Paths() const {
  std::vector<Contact::Path> paths = pairs_;
  for (const uint8_t plane : sources_) {
    for (const Host& host : destinations_) paths.push_back({plane, host});
  }
  return paths;
}

}  // namespace metaroce::verbs
