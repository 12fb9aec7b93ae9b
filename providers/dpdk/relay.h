// ARP, neighbour discovery and ICMP arrive on the first shard's queue, whichever shard they answer.
// That shard passes them on, so each has a table of neighbours of its own and sends without a lock.
// It also takes a PSP packet to its shard, since only that one can decrypt it.
#ifndef METAROCE_PROVIDERS_DPDK_RELAY_H_
#define METAROCE_PROVIDERS_DPDK_RELAY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "metaroce/provider.h"
#include "providers/dpdk/address_resolution.h"
#include "providers/dpdk/bounded_lock.h"

namespace metaroce::dpdk {

// Like the network, it may lose a message. The shard's next request draws another.
class Relay {
 public:
  struct Message {
    uint8_t plane = 0;
    std::optional<Resolution> resolution = {};
    std::optional<Endpoint> closed_port = {};
    std::vector<std::byte> datagram = {};
    Route route = {};
  };

  class Mailbox {
   public:
    bool empty() const { return empty_.load(std::memory_order_relaxed); }

    std::vector<Message> Take() {
      const std::unique_lock hold(lock_, std::try_to_lock);
      if (!hold) return {};
      empty_ = true;
      return std::exchange(messages_, {});
    }

   private:
    friend class Relay;

    static constexpr size_t kCapacity = 1024;

    void Add(Message message) {
      const std::unique_lock hold(lock_, std::try_to_lock);
      if (!hold || messages_.size() == kCapacity) return;
      messages_.push_back(std::move(message));
      empty_ = false;
    }

    BoundedLock lock_;
    std::vector<Message> messages_;
    std::atomic<bool> open_ = false;
    std::atomic<bool> empty_ = true;
  };

  explicit Relay(uint16_t shards) : mailboxes_(shards) {}

  // The most that the device may have.
  uint32_t shards() const { return mailboxes_.size(); }

  // The shard gets the messages that are shared from now on.
  Mailbox& Open(uint16_t shard) {
    mailboxes_[shard].open_ = true;
    return mailboxes_[shard];
  }

  // With every other shard. Any thread may call it.
  void Share(uint16_t from_shard, const Message& message) {
    for (size_t shard = 0; shard < mailboxes_.size(); ++shard) {
      if (shard != from_shard && mailboxes_[shard].open_) mailboxes_[shard].Add(message);
    }
  }
  void Pass(size_t to_shard, Message message) {
    if (mailboxes_[to_shard].open_) mailboxes_[to_shard].Add(std::move(message));
  }

 private:
  std::vector<Mailbox> mailboxes_;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_RELAY_H_
