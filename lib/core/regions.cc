#include "lib/core/regions.h"

#include <mutex>

namespace metaroce::internal {

uint32_t Regions::Add(transport::Region region, const std::function<uint64_t()>& random) {
  while (true) {
    const auto key = static_cast<uint32_t>(random());
    if (key == 0) continue;
    const std::lock_guard hold(lock_);
    const auto [added, is_new] = entries_.try_emplace(key);
    if (!is_new) continue;
    Entry& entry = added->second;
    if (Allows(region.access, Access::kRemoteInvalidate)) region.invalidated = &entry.invalidated;
    entry.region = region;
    return key;
  }
}

std::optional<transport::Region> Regions::Use(uint32_t key, size_t shard) {
  const std::lock_guard hold(lock_);
  const auto found = entries_.find(key);
  if (found == entries_.end() || found->second.removed) return std::nullopt;
  found->second.users |= ShardBit(shard);
  return found->second.region;
}

void Regions::Remove(uint32_t key) {
  std::unique_lock hold(lock_);
  Entry& entry = entries_.at(key);
  entry.removed = true;
  const ShardSet users = entry.users;
  hold.unlock();
  shards_.Visit(users, [&](Shard& shard) { shard.engine().regions().Remove(key); });
  hold.lock();
  entries_.erase(key);
}

void Regions::AwaitInvalidation(uint32_t key) {
  std::unique_lock hold(lock_);
  const auto found = entries_.find(key);
  const ShardSet users = found != entries_.end() ? found->second.users : 0;
  hold.unlock();
  shards_.Visit(users, [](Shard& /*unused*/) {});
}

}  // namespace metaroce::internal
