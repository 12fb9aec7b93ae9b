#ifndef METAROCE_TRANSPORT_MEMORY_REGION_TABLE_H_
#define METAROCE_TRANSPORT_MEMORY_REGION_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "metaroce/buffer.h"
#include "transport/memory/guard.h"
#include "transport/memory/lost_pages.h"
#include "transport/memory/program_bytes.h"

namespace metaroce::transport {

struct Region {
  std::byte* data = nullptr;
  size_t size = 0;
  Access access = Access::kLocalRead;
  uint32_t domain = 0;

  // The address that peers use for a byte, minus its local address.
  uint64_t remote_shift = 0;
  // Null if nothing tells us of unmapping. It outlives the region.
  const LostPages* lost = nullptr;

  uint64_t address() const { return reinterpret_cast<uintptr_t>(data); }
  bool Contains(uint64_t start, uint64_t length) const {
    return start >= address() && length <= size && start - address() <= size - length;
  }
};

// A device's memory regions by key. One key serves as both L_Key and R_Key.
class RegionTable {
 public:
  // Without a guard, a fault in the program's memory is not caught.
  void SetGuard(MemoryGuard& guard) { guard_ = &guard; }
  MemoryGuard* guard() const { return guard_; }

  // Returns the key. All 32 bits of it come from `random`, and it is never 0.
  uint32_t Add(const Region& region, const std::function<uint64_t()>& random);
  void Remove(uint32_t key);

  // §8.8.4. A region that is invalidated keeps its local access.
  bool MayInvalidate(uint32_t domain, uint32_t key) const;
  void Invalidate(uint32_t key);

  // How many regions have been removed. A checked buffer stays valid while this does not change.
  uint64_t removals() const { return removals_; }

  // The memory that a peer names. Empty unless the peer may access the whole range (§5.5.1).
  ProgramBytes Resolve(uint32_t domain, uint32_t key, uint64_t address, uint64_t length,
                       Access access) const {
    const auto found = regions_.find(key);
    if (found == regions_.end()) return {};
    const Region& region = found->second;
    address -= region.remote_shift;
    const bool allowed = region.domain == domain && Allows(region.access, access) &&
                         region.Contains(address, length);
    if (!allowed) return {};
    return {*this, {region.data + (address - region.address()), length, key}};
  }

  // Whether any of these bytes of a region have been unmapped. Only a guarded copy can rely on it.
  bool IsLost(uint32_t key, const std::byte* data, size_t size) const;

  // An empty buffer needs no region.
  absl::Status CheckLocal(uint32_t domain, const LocalBuffer& buffer, Access access) const;

 private:
  absl::flat_hash_map<uint32_t, Region> regions_;
  uint64_t removals_ = 0;
  MemoryGuard* guard_ = nullptr;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MEMORY_REGION_TABLE_H_
