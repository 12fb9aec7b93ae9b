#ifndef METAROCE_TRANSPORT_QP_REPLIES_H_
#define METAROCE_TRANSPORT_QP_REPLIES_H_

#include <cstddef>
#include <cstring>
#include <vector>

#include "base/ring.h"
#include "metaroce/provider.h"
#include "transport/wire/codec.h"

namespace metaroce::transport {

// Packets that count against no flow's window and cannot be merged with later ones, such as NAKs
// and echoes, and the fragments of data packets. They wait here for the next burst. All are safe to
// lose, so a full queue drops them.
class Replies {
 public:
  explicit Replies(const wire::Framing& framing) : framing_(framing) {}

  bool half_full() const { return queue_.size() >= kCapacity / 2; }
  bool empty() const { return queue_.empty(); }

  template <typename Packet>
  void Add(const Packet& packet, const Route& route) {
    if (queue_.size() == kCapacity) return;
    size_t at_most = wire::kMaxAckBytes;
    if constexpr (requires { packet.payload; }) at_most += packet.payload.size();
    Reply& reply = queue_.Extend();
    reply.bytes.resize(at_most);
    reply.bytes.resize(wire::Encode(packet, framing_, reply.bytes.data()));
    reply.route = route;
  }

  // Moves as many as fit into the outbox.
  void MoveTo(Outbox& outbox) {
    for (; !empty() && outbox.HasRoom(1, queue_.front().bytes.size()); queue_.Pop()) {
      const Reply& reply = queue_.front();
      std::memcpy(outbox.next(), reply.bytes.data(), reply.bytes.size());
      outbox.Commit(reply.bytes.size(), reply.route);
    }
  }

 private:
  static constexpr size_t kCapacity = 1024;

  struct Reply {
    std::vector<std::byte> bytes;
    Route route;
  };

  wire::Framing framing_;
  Ring<Reply> queue_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_REPLIES_H_
