#ifndef METAROCE_TRANSPORT_QP_BURST_H_
#define METAROCE_TRANSPORT_QP_BURST_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "metaroce/provider.h"
#include "transport/memory/program_bytes.h"
#include "transport/message/tag_set.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/codec.h"

namespace metaroce::transport {

// The data packets that one QP sends in one turn, all on one route: as many as the provider sends
// in one call. The outbox must have room for them. Once one has gone to the Fragmenter all the rest
// do, so that they stay in order.
class Burst {
 public:
  Burst(ConnectionContext& context, const Route& route, Outbox& outbox)
      : context_(context),
        route_(route),
        outbox_(outbox),
        most_bytes_(context.engine.info.burst_bytes),
        longest_pdu_(context.LimitOn(route.plane)) {}

  // How many packets with such a payload fit in one burst.
  static uint32_t Capacity(const ConnectionContext& context, size_t payload_bytes) {
    const ProviderInfo& info = context.engine.info;
    const size_t packets = info.burst_bytes / (payload_bytes + wire::kMaxOverheadBytes);
    return std::clamp<size_t>(packets, 1, info.burst_datagrams);
  }

  // Doubles the burst's limit in bytes, if the outbox has room for that.
  bool Double() {
    if (!outbox_.HasRoom(0, 2 * most_bytes_ - bytes_)) return false;
    most_bytes_ *= 2;
    return true;
  }

  uint32_t packets() const { return packets_; }
  uint64_t payload_bytes() const { return payload_bytes_; }

  // Whether there might be no room for another packet: now, and once `packet` has been added.
  bool full() const { return packets_ > 0 && Ends(packets_, bytes_); }
  bool FullAfter(const wire::DataPacket& packet) const {
    return Ends(packets_ + 1, bytes_ + packet.payload.size() + wire::kMaxOverheadBytes);
  }

  // How many more packets of a whole MTU are sure to fit as a train.
  uint32_t room() const {
    if (fragmented()) return 0;
    const ProviderInfo& info = context_.engine.info;
    return std::min(info.burst_datagrams - packets_,
                    (most_bytes_ - bytes_) / (context_.config.mtu + wire::kMaxOverheadBytes));
  }

  // Returns false if the payload's memory can no longer be read.
  [[nodiscard]] bool Add(const wire::DataPacket& packet) {
    const size_t size =
        EncodeData(context_.engine.regions, packet, context_.engine.framing, outbox_.next());
    if (size == 0) return false;
    if (size > longest_pdu_) [[unlikely]] {
      longest_pdu_ = 0;
      // It is out of reach afterwards, so any may have to serve as the burst's last.
      wire::RequestAck({outbox_.next(), size}, context_.engine.framing);
      context_.fragmenter.Send(context_, packet.base, {outbox_.next(), size}, route_);
    } else {
      outbox_.Commit(size, route_);
    }
    Count(1, size, packet.payload.size());
    return true;
  }

  // Adds a wire::Train behind `leader`, the last packet added. Packets from index `first_asking` on
  // request an ack. Returns how many it added, which is fewer if their memory cannot be read.
  [[nodiscard]] uint32_t AddTrain(const wire::DataPacket& leader, uint32_t packets,
                                  uint32_t first_asking) {
    const uint32_t added = EncodeTrain(context_.engine.regions, leader, context_.engine.framing,
                                       packets, first_asking, outbox_);
    Count(added, outbox_.datagrams().back().bytes.size(), leader.payload.size());
    return added;
  }

  // Adds a wire::MessageRun of up to `most` packets behind `leader`, the last packet added, which
  // must not have filled the burst. Returns how many it added.
  [[nodiscard]] uint32_t AddRun(TagSet& tags, const PacketId& id, const wire::DataPacket& leader,
                                size_t most) {
    if (fragmented()) return 0;
    wire::MessageRun run(leader, outbox_.datagrams().back().bytes, context_.engine.framing);
    most = std::min({most, context_.engine.info.burst_datagrams - packets_,
                     1 + (most_bytes_ - bytes_ - context_.full_pdu()) / run.pdu_bytes()});
    const uint32_t added = tags.TakeRun(id, most, run, outbox_);
    for (const Datagram& datagram : outbox_.datagrams().last(added)) run.Finish(datagram.bytes);
    Count(added, run.pdu_bytes(), leader.payload.size());
    return added;
  }

  const Route& route() const { return route_; }
  bool fragmented() const { return longest_pdu_ == 0; }

  // Sets the ack request bit of the last packet, if there is one.
  void RequestAck() {
    if (packets_ > 0 && !fragmented())
      wire::RequestAck(outbox_.datagrams().back().bytes, context_.engine.framing);
  }

 private:
  void Count(uint32_t packets, size_t bytes_each, size_t payload_each) {
    packets_ += packets;
    bytes_ += packets * bytes_each;
    payload_bytes_ += packets * payload_each;
    Counters& counters = context_.counters;
    counters.data_packets_sent += packets;
    counters.planes[route_.plane].packets_sent += packets;
    counters.planes[route_.plane].bytes_sent += packets * payload_each;
  }

  bool Ends(size_t packets, size_t bytes) const {
    const ProviderInfo& info = context_.engine.info;
    return packets == info.burst_datagrams ||
           bytes + context_.config.mtu + wire::kMaxOverheadBytes > most_bytes_;
  }

  ConnectionContext& context_;
  Route route_;
  Outbox& outbox_;
  size_t most_bytes_;
  uint32_t longest_pdu_;  // A longer one goes to the Fragmenter.
  uint32_t packets_ = 0;
  size_t bytes_ = 0;
  uint64_t payload_bytes_ = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_BURST_H_
