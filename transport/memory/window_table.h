#ifndef METAROCE_TRANSPORT_MEMORY_WINDOW_TABLE_H_
#define METAROCE_TRANSPORT_MEMORY_WINDOW_TABLE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "metaroce/memory_window.h"

namespace metaroce::transport {

// The QP that names a key, whether in its own request or in its peer's.
struct KeyUser {
  uint32_t domain = 0;
  uint32_t qp_number = 0;
};

// A device's memory windows, by the upper 24 bits of their keys. A request on one shard may change
// a window that another is using, so unlike regions they are never copied. Their owner has a lock.
class WindowTable {
 public:
  static uint32_t IndexOf(uint32_t key) { return key >> 8; }

  bool Has(uint32_t key) const { return windows_.contains(IndexOf(key)); }
  void Add(uint32_t key, uint32_t domain, WindowType type);
  void Remove(uint32_t key);

  bool AnyBoundTo(uint32_t region_key) const { return bound_to_.contains(region_key); }
  // For a region that no shard uses any more.
  void UnbindFrom(uint32_t region_key);

  // The binding's bytes must have been checked against their region.
  absl::Status Bind(const Binding& binding, KeyUser user);
  absl::Status Invalidate(uint32_t key, KeyUser user);
  // Whether the user's peer may (§8.8.4).
  bool MayInvalidate(uint32_t key, KeyUser user) const;
  // What that key allows the user's peer, if anything. The shard is about to rely on it.
  std::optional<Binding> Use(uint32_t key, KeyUser user, size_t shard);

  // These two need no lock. Bit i says that shard i may still be copying through a binding that has
  // ended. Whoever holds that shard's lock knows that it is not, and says so.
  uint64_t unsettled() const { return unsettled_.load(std::memory_order_acquire); }
  void OnSettled(size_t shard) { unsettled_ &= ~(uint64_t{1} << shard); }

 private:
  struct Window {
    bool bound() const { return binding.bytes.size > 0; }

    Binding binding;
    KeyUser owner;
    WindowType type;
    uint64_t shards = 0;  // Those that have used this binding.
  };

  const Window* FindBound(uint32_t key, KeyUser user) const;
  void Unbind(Window& window);

  absl::flat_hash_map<uint32_t, Window> windows_;
  absl::flat_hash_map<uint32_t, uint32_t> bound_to_;  // How many, by the region's key.
  // Every poll reads it, so it keeps away from what the lock's holders write.
  alignas(128) std::atomic<uint64_t> unsettled_ = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MEMORY_WINDOW_TABLE_H_
