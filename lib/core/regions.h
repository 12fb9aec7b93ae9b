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

// A device's memory regions by key. Any thread may use it.
//
// A shard copies a region into its own transport::RegionTable on first use, and is noted here as
// one of its users. So registering disturbs no shard, and deregistering only the region's users.
class Regions {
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
  // For the shard of that index, with its lock.
  std::optional<transport::Region> Use(uint32_t key, size_t shard);

  // These two take the lock of each user in turn, and so wait for any copy that one is making. Call
  // them without a lock.

  // Afterwards no shard reads or writes the region's memory.
  void Remove(Entry& entry);
  // Call once a peer has invalidated the region. Afterwards no peer's access is still under way.
  void AwaitInvalidation(uint32_t key);

  // Remove() for a thread that is inside the device, whose own shard is therefore stopped. The
  // entry is leaked.
  void RemoveFromInside(Entry& entry);

 private:
  DeviceLock lock_;
  Shards& shards_;
  absl::node_hash_map<uint32_t, Entry> entries_;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_REGIONS_H_
