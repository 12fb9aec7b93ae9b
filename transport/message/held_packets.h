#ifndef METAROCE_TRANSPORT_MESSAGE_HELD_PACKETS_H_
#define METAROCE_TRANSPORT_MESSAGE_HELD_PACKETS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "transport/message/queue_context.h"

namespace metaroce::transport {

// Copies of the last packets of writes, which rc_ordering keeps out of memory until all that came
// before them has landed. All the tags of a QP share one allowance.
class HeldPackets {
 public:
  static constexpr size_t kMaxBytes = size_t{4} << 20;

  explicit HeldPackets(QueueContext& context) : context_(context) {}

  // Returns a ticket, or nothing if there is no room.
  std::optional<uint32_t> Hold(std::span<const std::byte> payload) {
    if (context_.held_bytes + payload.size() > kMaxBytes) {
      ++context_.counters.hold_overflows;
      return std::nullopt;
    }
    if (free_.empty()) {
      free_.push_back(copies_.size());
      copies_.emplace_back();
    }
    const uint32_t ticket = free_.back();
    free_.pop_back();
    copies_[ticket].assign(payload.begin(), payload.end());
    context_.held_bytes += payload.size();
    ++context_.counters.packets_held;
    return ticket;
  }

  // The bytes are good until the next Hold().
  std::span<const std::byte> Release(uint32_t ticket) {
    context_.held_bytes -= copies_[ticket].size();
    free_.push_back(ticket);
    return copies_[ticket];
  }

 private:
  QueueContext& context_;
  std::vector<std::vector<std::byte>> copies_;
  std::vector<uint32_t> free_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_HELD_PACKETS_H_
