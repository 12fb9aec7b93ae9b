#include "providers/dpdk/transmit_queue.h"

#include <algorithm>
#include <array>

namespace metaroce::dpdk {

void TransmitQueue::Send(Time now, uint16_t queue, std::span<rte_mbuf*> frames) {
  Retry(now);
  Ring<Held>& held = held_[queue];
  for (rte_mbuf* frame : frames.subspan(held.empty() ? port_.Transmit(queue, frames) : 0)) {
    if (count_ == kMaxHeld) {
      rte_pktmbuf_free(frame);
      ++drops_;
      continue;
    }
    held.Push({frame, now + kLongestHold});
    ++count_;
    tried_at_ = now;
  }
}

void TransmitQueue::RetryAll(Time now) {
  tried_at_ = now;
  for (size_t queue = 0; queue < held_.size(); ++queue) {
    Ring<Held>& held = held_[queue];
    while (!held.empty() && held.front().expiry <= now) DropFirst(held);
    for (bool room = true; room && !held.empty();) {
      std::array<rte_mbuf*, Port::kMaxBurst> burst = {};
      const size_t offered = std::min(held.size(), burst.size());
      for (size_t i = 0; i < offered; ++i) burst[i] = held[i].frame;
      const size_t taken = port_.Transmit(queue, std::span(burst).first(offered));
      held.Pop(taken);
      count_ -= taken;
      room = taken == offered;
    }
  }
}

void TransmitQueue::DropAll() {
  for (Ring<Held>& held : held_) {
    while (!held.empty()) DropFirst(held);
  }
}

void TransmitQueue::DropFirst(Ring<Held>& held) {
  rte_pktmbuf_free(held.front().frame);
  held.Pop();
  --count_;
  ++drops_;
}

}  // namespace metaroce::dpdk
