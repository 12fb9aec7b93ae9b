#ifndef METAROCE_LIB_ADAPTERS_VERBS_ADDRESS_VECTORS_H_
#define METAROCE_LIB_ADAPTERS_VERBS_ADDRESS_VECTORS_H_

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "metaroce/address.h"

namespace metaroce::verbs {

// Nothing for a traffic class of 0, which leaves the DSCP to the settings.
inline std::optional<uint8_t> DscpOf(const ibv_ah_attr& attr) {
  if (attr.grh.traffic_class == 0) return std::nullopt;
  return attr.grh.traffic_class >> 2;
}

// The GID pairs of a QP, which each IBV_QP_AV adds to (§10.8.1): either a list of pairs, or a pool
// of source GIDs and a pool of destination GIDs.
class AddressVectors {
 public:
  // Returns 0, or an errno value having changed nothing.
  int Add(const ibv_ah_attr& attr, std::span<const uint8_t> gid_planes);

  // The listed pairs, or each source of one pool with each destination of the other.
  std::vector<Contact::Path> Paths() const;

 private:
  using Host = std::array<uint8_t, 16>;

  std::vector<Contact::Path> pairs_;
  std::vector<uint8_t> sources_;
  std::vector<Host> destinations_;  // Those of the pairs, or the pool.
};

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_ADDRESS_VECTORS_H_
