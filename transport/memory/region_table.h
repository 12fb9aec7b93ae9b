#ifndef METAROCE_TRANSPORT_MEMORY_REGION_TABLE_H_
#define METAROCE_TRANSPORT_MEMORY_REGION_TABLE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "metaroce/buffer.h"
#include "transport/memory/guard.h"
#include "transport/memory/lost_pages.h"
#include "transport/memory/program_bytes.h"
#include "transport/memory/window_table.h"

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
  // Set once a peer has taken away the remote access (§8.8.4), whichever shard it came by. Null if
  // the access does not allow that. It outlives the region.
  std::atomic<bool>* invalidated = nullptr;

  bool AllowsRemote(Access wanted) const {
    return Allows(access, wanted) && (invalidated == nullptr || !*invalidated);
  }
  uint64_t address() const { return reinterpret_cast<uintptr_t>(data); }
  bool Contains(uint64_t start, uint64_t length) const {
    return start >= address() && length <= size && start - address() <= size - length;
  }
};

// Whether peers may know those bytes by that address.
absl::Status CheckRemoteAddress(const void* data, size_t size, Access access,
                                uint64_t remote_address);

// The regions and windows of a device, as its shards see them.
class DeviceKeys {
 public:
  DeviceKeys() = default;
  DeviceKeys(const DeviceKeys&) = delete;
  DeviceKeys& operator=(const DeviceKeys&) = delete;
  virtual ~DeviceKeys() = default;

  // The region with that key, if any. The device then owes the shard a RegionTable::Remove().
  virtual std::optional<Region> Use(uint32_t key, size_t shard) = 0;
  // Makes the call with the lock that guards the windows.
  virtual void WithWindows(absl::FunctionRef<void(WindowTable&)> call) = 0;
};

// The memory regions that one engine has used, by key. One key serves as both L_Key and R_Key.
//
// Regions belong to the device, and all its shards may use them. So that the path of a packet
// shares nothing, each engine copies a region from the device on first use, and keeps the copy
// until the device removes it. A remote key that is no region's may be a window's.
class RegionTable {
 public:
  // Without a guard, a fault in the program's memory is not caught.
  RegionTable(DeviceKeys& device, size_t shard, MemoryGuard* guard)
      : device_(device), shard_(shard), guard_(guard) {}

  MemoryGuard* guard() const { return guard_; }

  void Remove(uint32_t key);

  // For a peer (§8.8.4). A region that is invalidated keeps its local access.
  bool MayInvalidate(KeyUser user, uint32_t key) const;
  void Invalidate(KeyUser user, uint32_t key);

  // For the program's own requests.
  absl::Status BindWindow(KeyUser user, const Binding& binding);
  absl::Status InvalidateWindow(KeyUser user, uint32_t key);

  // How many regions have been removed. A checked buffer stays valid while this does not change.
  uint64_t removals() const { return removals_; }

  // The memory that a peer names. Empty unless the peer may access the whole range (§5.5.1).
  ProgramBytes Resolve(KeyUser user, uint32_t key, uint64_t address, uint64_t length,
                       Access access) const {
    const Region* const found = Find(key);
    if (found == nullptr) return ResolveWindow(user, key, address, length, access);
    const Region& region = *found;
    address -= region.remote_shift;
    const bool allowed = region.domain == user.domain && region.AllowsRemote(access) &&
                         region.Contains(address, length);
    if (!allowed) return {};
    return {*this, {region.data + (address - region.address()), length, key}};
  }

  // Whether any of these bytes of a region have been unmapped. Only a guarded copy can rely on it.
  bool IsLost(uint32_t key, const std::byte* data, size_t size) const;

  // An empty buffer needs no region.
  absl::Status CheckLocal(uint32_t domain, const LocalBuffer& buffer, Access access) const {
    if (buffer.size == 0) return absl::OkStatus();
    const Region* const region = Find(buffer.key);
    const bool allowed = region != nullptr && region->domain == domain &&
                         region->Contains(reinterpret_cast<uintptr_t>(buffer.data), buffer.size) &&
                         Allows(region->access, access);
    return allowed ? absl::OkStatus() : LocalError(domain, buffer);
  }

 private:
  // The result is valid until the next call.
  const Region* Find(uint32_t key) const {
    if (key != last_key_) LookUp(key);
    return last_found_;
  }
  void LookUp(uint32_t key) const;
  [[gnu::cold]] absl::Status LocalError(uint32_t domain, const LocalBuffer& buffer) const;
  [[gnu::cold]] const Region* Fetch(uint32_t key) const;
  [[gnu::cold]] ProgramBytes ResolveWindow(KeyUser user, uint32_t key, uint64_t address,
                                           uint64_t length, Access access) const;

  mutable absl::flat_hash_map<uint32_t, Region> regions_;
  // The latest lookup that found a region, or else key 0, which no region has.
  mutable uint32_t last_key_ = 0;
  mutable const Region* last_found_ = nullptr;
  uint64_t removals_ = 0;
  DeviceKeys& device_;
  size_t shard_;
  MemoryGuard* guard_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MEMORY_REGION_TABLE_H_
