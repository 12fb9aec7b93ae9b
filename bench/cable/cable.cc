#include "bench/cable/cable.h"

#include <algorithm>

namespace metaroce::bench {

void Cable::Send(Direction direction, Time now, std::span<const std::byte> frame) {
  if (random_.Chance(options_.loss)) return;
  if (link_.QueuedBytes(direction, now) > options_.queue_bytes) return;
  Frame& sent = frames_[static_cast<size_t>(direction)].Extend();
  sent.arrival = link_.Transmit(direction, now, frame.size()) + options_.rtt / 2;
  sent.bytes.assign(frame.begin(), frame.end());
}

void Cable::Deliver(Direction direction, Time now,
                    absl::FunctionRef<void(std::span<const std::byte>)> receive) {
  Ring<Frame>& frames = frames_[static_cast<size_t>(direction)];
  for (; !frames.empty() && frames.front().arrival <= now; frames.Pop()) {
    receive(frames.front().bytes);
  }
}

Time Cable::next_arrival() const {
  Time next = Time::max();
  for (const Ring<Frame>& frames : frames_) {
    if (!frames.empty()) next = std::min(next, frames.front().arrival);
  }
  return next;
}

}  // namespace metaroce::bench
