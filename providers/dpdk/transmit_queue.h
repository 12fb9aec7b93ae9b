// The frames on their way to a port's transmit rings. Those that find a ring full wait here, in
// order, and later ones wait behind them.
#ifndef METAROCE_PROVIDERS_DPDK_TRANSMIT_QUEUE_H_
#define METAROCE_PROVIDERS_DPDK_TRANSMIT_QUEUE_H_

#include <rte_mbuf.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/ring.h"
#include "metaroce/time.h"
#include "providers/dpdk/port.h"

namespace metaroce::dpdk {

class TransmitQueue {
 public:
  static constexpr size_t kMaxHeld = 1024;
  // A ring that is full for so long has stopped, and the engine has sent the frames again.
  static constexpr Duration kLongestHold = std::chrono::milliseconds(100);
  static constexpr Duration kRetryInterval = std::chrono::microseconds(20);

  explicit TransmitQueue(Port& port) : port_(port), held_(port.queues()) {}
  TransmitQueue(const TransmitQueue&) = delete;
  TransmitQueue& operator=(const TransmitQueue&) = delete;
  ~TransmitQueue() { DropAll(); }

  // It takes all the frames.
  void Send(Time now, uint16_t queue, std::span<rte_mbuf*> frames);
  // Due at deadline(), and harmless before.
  void Retry(Time now) {
    if (count_ > 0) [[unlikely]]
      RetryAll(now);
  }
  void DropAll();

  Time deadline() const { return count_ > 0 ? tried_at_ + kRetryInterval : kNever; }
  uint64_t drops() const { return drops_; }

 private:
  struct Held {
    rte_mbuf* frame = nullptr;
    Time expiry = {};
  };

  void RetryAll(Time now);
  void DropFirst(Ring<Held>& held);

  Port& port_;
  // By ring, so that a shard of a memif peer that stops does not delay the others.
  std::vector<Ring<Held>> held_;
  size_t count_ = 0;
  Time tried_at_ = {};
  uint64_t drops_ = 0;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_TRANSMIT_QUEUE_H_
