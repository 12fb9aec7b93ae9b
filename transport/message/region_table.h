#ifndef METAROCE_TRANSPORT_MESSAGE_REGION_TABLE_H_
#define METAROCE_TRANSPORT_MESSAGE_REGION_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "metaroce/buffer.h"

namespace metaroce::transport {

struct Region {
  std::byte* data = nullptr;
  size_t size = 0;
  Access access = Access::kLocalRead;
  uint32_t domain = 0;

  // What peers add to a pointer.
  uint64_t remote_shift = 0;

  uint64_t address() const { return reinterpret_cast<uintptr_t>(data); }
  bool Contains(uint64_t start, uint64_t length) const {
    return start >= address() && length <= size && start - address() <= size - length;
  }
};

// A device's memory regions by key. One key serves as both L_Key and R_Key.
class RegionTable {
 public:
  // Returns the key, which is all drawn from `random` and never 0.
  uint32_t Add(const Region& region, const std::function<uint64_t()>& random);
  void Remove(uint32_t key);

  // §8.8.4. A region that is invalidated keeps its local access.
  bool MayInvalidate(uint32_t domain, uint32_t key) const;
  void Invalidate(uint32_t key);

  // A buffer that was checked stays good for as long as this does not change.
  uint64_t removals() const { return removals_; }

  // The memory that a peer names, or null unless it may have all of it (§5.5.1).
  std::byte* Resolve(uint32_t domain, uint32_t key, uint64_t address, uint64_t length,
                     Access access) const {
    const auto found = regions_.find(key);
    if (found == regions_.end()) return nullptr;
    const Region& region = found->second;
    address -= region.remote_shift;
    const bool allowed = region.domain == domain && Allows(region.access, access) &&
                         region.Contains(address, length);
    return allowed ? region.data + (address - region.address()) : nullptr;
  }

  // An empty buffer needs no region.
  absl::Status CheckLocal(uint32_t domain, const LocalBuffer& buffer, Access access) const;

 private:
  absl::flat_hash_map<uint32_t, Region> regions_;
  uint64_t removals_ = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_REGION_TABLE_H_
