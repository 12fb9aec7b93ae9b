#ifndef METAROCE_TRANSPORT_MESSAGE_HELD_PACKETS_H_
#define METAROCE_TRANSPORT_MESSAGE_HELD_PACKETS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "transport/message/queue_context.h"

namespace metaroce::transport {

// Copies of the packets that `rc_ordering` keeps out of memory until all earlier messages have been
// placed. All the tags of a QP share one limit in bytes.
class HeldPackets {
 public:
  static constexpr size_t kMaxBytes = size_t{4} << 20;

  // The held packets of one message: the index of the latest, which links to the one before.
  using List = std::optional<uint32_t>;

  struct Packet {
    std::vector<std::byte> payload;
    UnacknowledgedPacket arrival;
    uint16_t posn = 0;
    List next;
  };

  HeldPackets(QueueContext& context, uint8_t tag) : context_(context), tag_(tag) {}

  // Copies the packet to the front of `list`. Returns false if that would pass the limit.
  bool Hold(List& list, const wire::DataPacket& packet, size_t bytes) {
    if (context_.held_bytes + bytes > kMaxBytes) {
      ++context_.counters.hold_overflows;
      context_.tags_without_room.Set(tag_);
      return false;
    }
    if (free_.empty()) {
      free_.push_back(packets_.size());
      packets_.emplace_back();
    }
    Packet& held = packets_[free_.back()];
    held.payload.assign(packet.payload.data(), packet.payload.data() + bytes);
    held.arrival = {packet.base.flow, packet.meth.fsn, packet.meth.una,
                    static_cast<uint16_t>(packet.payload.size())};
    held.posn = packet.meth.posn;
    held.next = list;
    list = free_.back();
    free_.pop_back();
    context_.held_bytes += bytes;
    ++context_.counters.packets_held;
    return true;
  }

  // These two take a list that is not empty. The reference is valid until the next Hold().
  const Packet& First(const List& list) const { return packets_[*list]; }
  const Packet& Release(List& list) {
    const Packet& held = First(list);
    context_.held_bytes -= held.payload.size();
    free_.push_back(*list);
    list = held.next;
    return held;
  }

  // Call only when no packet is held.
  void FreeMemory() {
    packets_ = std::vector<Packet>();
    free_ = std::vector<uint32_t>();
  }

 private:
  QueueContext& context_;
  uint8_t tag_;
  std::vector<Packet> packets_;
  std::vector<uint32_t> free_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_HELD_PACKETS_H_
