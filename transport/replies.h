#ifndef METAROCE_TRANSPORT_REPLIES_H_
#define METAROCE_TRANSPORT_REPLIES_H_

#include <array>
#include <cstddef>
#include <cstring>

#include "base/ring.h"
#include "metaroce/provider.h"
#include "transport/wire/codec.h"

namespace metaroce::transport {

// Small packets that answer one event and cannot be merged with later ones, such as NAKs. They wait
// here for the next burst. All are safe to lose, so the queue drops what it has no room for.
class Replies {
 public:
  explicit Replies(const wire::Framing& framing) : framing_(framing) {}

  bool empty() const { return queue_.empty(); }

  template <typename Packet>
  void Add(const Packet& packet, const Route& route) {
    if (queue_.size() == kCapacity) return;
    Reply& reply = queue_.Extend();
    reply.size = wire::Encode(packet, framing_, reply.bytes.data());
    reply.route = route;
  }

  // Moves as many as fit.
  void MoveTo(Outbox& outbox) {
    for (; !empty() && outbox.HasRoom(1, queue_.front().size); queue_.Pop()) {
      const Reply& reply = queue_.front();
      std::memcpy(outbox.next(), reply.bytes.data(), reply.size);
      outbox.Commit(reply.size, reply.route);
    }
  }

 private:
  static constexpr size_t kCapacity = 1024;

  struct Reply {
    std::array<std::byte, wire::kMaxAckBytes> bytes = {};
    size_t size = 0;
    Route route = {};
  };

  wire::Framing framing_;
  Ring<Reply> queue_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_REPLIES_H_
