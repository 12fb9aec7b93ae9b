#ifndef METAROCE_LIB_CORE_REGIONS_H_
#define METAROCE_LIB_CORE_REGIONS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "absl/container/node_hash_map.h"
#include "lib/core/device_lock.h"
#include "lib/core/shards.h"
#include "transport/memory/region_table.h"

namespace metaroce::internal {

// A device's memory regions and windows, by key. Any thread may use it.
//
// A shard copies a region into its own transport::RegionTable on first use, and is noted here as
// one of its users. So registering disturbs no shard, and deregistering only the region's users.
class Regions final : public transport::DeviceKeys {
 public:
  struct Entry {
    uint32_t key = 0;
    transport::Region region;
    std::atomic<bool> invalidated = false;
    std::atomic<ShardSet> users = 0;
    std::atomic<bool> removed =
        false;  // Its key stays taken until its users have dropped their copies.
  };

  Regions(const DeviceState& device, Shards& shards) : lock_(device), shards_(shards) {}

  // All 32 bits of the key come from `random`, and it is never 0. The entry lasts until Remove().
  Entry& Add(transport::Region region, const std::function<uint64_t()>& random);
  // Returns its first key. No region's key has the same upper 24 bits.
  uint32_t AddWindow(uint32_t domain, WindowType type, const std::function<uint64_t()>& random);

  // For a shard, with its lock.
  std::optional<transport::Region> Use(uint32_t key, size_t shard) override;
  void WithWindows(absl::FunctionRef<void(transport::WindowTable&)> call) override;

  // The next five take the lock of each user in turn, and so wait for any copy that one is making.
  // Call them without a lock.

  // Afterwards no shard reads or writes the region's memory.
  void Remove(Entry& entry);
  // Afterwards no shard goes by its earlier domain or access.
  void Change(Entry& entry, uint32_t domain, Access access);
  // Call once a peer has invalidated the region. Afterwards no peer's access is still under way.
  void AwaitInvalidation(uint32_t key);
  // Afterwards none is under way through a window's binding that has ended.
  void AwaitWindows() {
    if (windows_.unsettled() != 0) Settle();
  }
  void RemoveWindow(uint32_t key);

  // Remove() for a thread that is inside the device, whose own shard is therefore stopped. The
  // entry is leaked.
  void RemoveFromInside(Entry& entry);

 private:
  void Settle();

  DeviceLock lock_;
  Shards& shards_;
  absl::node_hash_map<uint32_t, Entry> entries_;
  transport::WindowTable windows_;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_REGIONS_H_
