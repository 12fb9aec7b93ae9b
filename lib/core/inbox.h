#ifndef METAROCE_LIB_CORE_INBOX_H_
#define METAROCE_LIB_CORE_INBOX_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "metaroce/provider.h"

namespace metaroce::internal {

// Copies of the datagrams for a shard's QPs that arrived at another shard of the device. Our own
// peers send to the right shard, so it is used only for other implementations.
class Inbox {
 public:
  bool empty() const { return empty_.load(std::memory_order_relaxed); }
  // Like a socket, it drops what does not fit.
  uint64_t drops() const { return drops_; }

  // Any thread may call it. Returns whether the inbox was empty before.
  bool Add(const Datagram& datagram) {
    const std::lock_guard hold(mutex_);
    std::vector<std::byte>& bytes = filling_.bytes;
    if (bytes.size() + datagram.bytes.size() > kCapacityBytes) {
      ++drops_;
      return false;
    }
    bytes.reserve(kCapacityBytes);  // So that no datagram ever moves.
    bytes.insert(bytes.end(), datagram.bytes.begin(), datagram.bytes.end());
    filling_.datagrams.push_back({std::span(bytes).last(datagram.bytes.size()), datagram.route});
    return empty_.exchange(false);
  }

  // For the shard itself. The datagrams stay valid until the next call.
  std::span<const Datagram> Take() {
    taken_.bytes.clear();
    taken_.datagrams.clear();
    const std::lock_guard hold(mutex_);
    std::swap(filling_, taken_);
    empty_ = true;
    return taken_.datagrams;
  }

 private:
  static constexpr size_t kCapacityBytes = 4 << 20;

  struct Batch {
    std::vector<std::byte> bytes;
    std::vector<Datagram> datagrams;
  };

  std::atomic<bool> empty_ = true;
  std::atomic<uint64_t> drops_ = 0;
  std::mutex mutex_;
  Batch filling_;
  Batch taken_;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_INBOX_H_
