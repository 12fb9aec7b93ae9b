#ifndef METAROCE_TRANSPORT_MESSAGE_QUEUE_CONTEXT_H_
#define METAROCE_TRANSPORT_MESSAGE_QUEUE_CONTEXT_H_

#include <cstdint>
#include <string>

#include "metaroce/buffer.h"
#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "transport/message/region_table.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// How far past its oldest unfinished message a tag may run. A responder tracks no more than this,
// which bounds its memory, and keeps most of the MSN space for recognising strays (§5.5).
inline constexpr uint32_t kMessageWindow = 4096;

// What the queues of one QP have in common.
struct QueueContext {
  const RegionTable& regions;
  const TransportConfig& config;
  Counters& counters;
  uint32_t domain = 0;
  uint32_t qp_number = 0;
  std::string peer = {};  // For people.
  bool padding_may_hide = false;
};

// How much of a payload is data, given room for `room` bytes. Some senders do not declare the
// padding that brings a packet to a multiple of 4 bytes (§5.2.5).
inline size_t DataBytes(const wire::DataPacket& packet, uint64_t room,
                        const QueueContext& context) {
  const size_t size = packet.payload.size();
  const bool hidden = size > room && size - room <= 3 && packet.meth.padding == 0;
  return hidden && context.padding_may_hide ? room : size;
}

// A posted buffer. Its region may be destroyed at any time, so ask before each use.
class PostedBuffer {
 public:
  PostedBuffer() = default;
  // The buffer has just passed RegionTable::CheckLocal().
  PostedBuffer(const LocalBuffer& buffer, const QueueContext& context)
      : buffer_(buffer), checked_at_(context.regions.removals()) {}

  std::byte* data() const { return buffer_.data; }
  size_t size() const { return buffer_.size; }

  bool StillRegistered(const QueueContext& context, Access access) {
    if (checked_at_ == context.regions.removals()) return true;
    if (!context.regions.CheckLocal(context.domain, buffer_, access).ok()) return false;
    checked_at_ = context.regions.removals();
    return true;
  }

 private:
  LocalBuffer buffer_;
  uint64_t checked_at_ = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_QUEUE_CONTEXT_H_
