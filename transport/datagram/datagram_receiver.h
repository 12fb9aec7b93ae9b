#ifndef METAROCE_TRANSPORT_DATAGRAM_DATAGRAM_RECEIVER_H_
#define METAROCE_TRANSPORT_DATAGRAM_DATAGRAM_RECEIVER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "base/net/ip_address.h"
#include "transport/message/receive_queue.h"
#include "transport/qp/engine_context.h"
#include "transport/wire/datagram.h"

namespace metaroce::transport {

// The receiving side of a datagram QP. It takes each stream's datagrams in order, and discards any
// that comes ahead of one which the sender still has; see Stream.
class DatagramReceiver {
 public:
  DatagramReceiver(EngineContext& engine, QueueContext& context, CompletionSink& sink,
                   const ReceiveQueue::Options& options)
      : engine_(engine), context_(context), receives_(context, sink, options) {}

  ReceiveQueue& receives() { return receives_; }
  void Accept(uint32_t q_key) { q_key_ = q_key; }

  // Returns what to answer, but for its capacity.
  wire::Receipt Handle(Time now, const wire::ControlPacket& packet,
                       const wire::DatagramHeader& header, const Route& from);

 private:
  using SourceKey = std::tuple<IpAddress, uint32_t, uint32_t>;  // Host, QP number and stream.

  struct Source {
    uint32_t next = 0;
    Time last_heard = {};
  };

  Source* AddSource(Time now, const SourceKey& key, uint32_t first);
  // Returns false if the datagram should come again.
  bool Take(Time now, const wire::ControlPacket& packet, const wire::DatagramHeader& header,
            const Route& from);
  void Place(PostedBuffers& receive, const wire::ControlPacket& packet,
             const wire::DatagramHeader& header, const Route& from);

  EngineContext& engine_;
  QueueContext& context_;
  ReceiveQueue receives_;
  std::optional<uint32_t> q_key_;
  Time waits_for_receives_until_ = {};
  absl::flat_hash_map<SourceKey, Source> sources_;
  Time forgot_at_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_DATAGRAM_DATAGRAM_RECEIVER_H_
