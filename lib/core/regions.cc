#include "lib/core/regions.h"

#include <mutex>

namespace metaroce::internal {

Regions::Entry& Regions::Add(transport::Region region, const std::function<uint64_t()>& random) {
  while (true) {
    const auto key = static_cast<uint32_t>(random());
    if (key == 0) continue;
    const std::lock_guard hold(lock_);
    if (windows_.Has(key)) continue;
    const auto [added, is_new] = entries_.try_emplace(key);
    if (!is_new) continue;
    Entry& entry = added->second;
    if (Allows(region.access, Access::kRemoteInvalidate)) region.invalidated = &entry.invalidated;
    entry.region = region;
    entry.key = key;
    return entry;
  }
}

uint32_t Regions::AddWindow(uint32_t domain, WindowType type,
                            const std::function<uint64_t()>& random) {
  while (true) {
    const auto key = static_cast<uint32_t>(random());
    const std::lock_guard hold(lock_);
    bool taken = transport::WindowTable::IndexOf(key) == 0 || windows_.Has(key);
    for (uint32_t low = 0; low <= UINT8_MAX; ++low) taken = taken || entries_.contains(key ^ low);
    if (taken) continue;
    windows_.Add(key, domain, type);
    return key;
  }
}

void Regions::WithWindows(absl::FunctionRef<void(transport::WindowTable&)> call) {
  const std::lock_guard hold(lock_);
  call(windows_);
}

void Regions::RemoveWindow(uint32_t key) {
  WithWindows([&](transport::WindowTable& windows) { windows.Remove(key); });
  AwaitWindows();
}

void Regions::Settle() {
  shards_.Visit(windows_.unsettled(), [&](Shard& shard) { windows_.OnSettled(shard.index()); });
}

std::optional<transport::Region> Regions::Use(uint32_t key, size_t shard) {
  const std::lock_guard hold(lock_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return std::nullopt;
  // In this order, since removing does the opposite without the lock.
  found->second.users |= ShardBit(shard);
  if (found->second.removed) return std::nullopt;
  return found->second.region;
}

void Regions::Remove(Entry& entry) {
  const uint32_t key = entry.key;
  entry.removed = true;
  shards_.Visit(entry.users, [&](Shard& shard) { shard.engine().regions().Remove(key); });
  const std::lock_guard hold(lock_);
  windows_.UnbindFrom(key);
  entries_.erase(key);
}

void Regions::Change(Entry& entry, uint32_t domain, Access access) {
  std::unique_lock hold(lock_);
  entry.region.domain = domain;
  entry.region.access = access;
  if (Allows(access, Access::kRemoteInvalidate)) entry.region.invalidated = &entry.invalidated;
  hold.unlock();
  shards_.Visit(entry.users, [&](Shard& shard) { shard.engine().regions().Remove(entry.key); });
}

void Regions::RemoveFromInside(Entry& entry) {
  entry.removed = true;
  for (const auto& shard : shards_.all()) {
    if ((entry.users & ShardBit(shard->index())) == 0 || !shard->lock().LockFromInside()) continue;
    const std::lock_guard hold(shard->lock(), std::adopt_lock);
    shard->engine().regions().Remove(entry.key);
  }
}

void Regions::AwaitInvalidation(uint32_t key) {
  std::unique_lock hold(lock_);
  const auto found = entries_.find(key);
  const ShardSet users = found != entries_.end() ? found->second.users.load() : 0;
  hold.unlock();
  shards_.Visit(users, [](Shard& /*unused*/) {});
}

}  // namespace metaroce::internal
