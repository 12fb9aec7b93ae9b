#ifndef METAROCE_TRANSPORT_BURST_H_
#define METAROCE_TRANSPORT_BURST_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "metaroce/provider.h"
#include "transport/link.h"
#include "transport/wire/codec.h"

namespace metaroce::transport {

// The data packets of one turn, on one route: as many as the provider sends in one go. The outbox
// must have room for them.
class Burst {
 public:
  Burst(Link& link, const Route& route, Outbox& outbox)
      : link_(link), route_(route), outbox_(outbox) {}

  static uint32_t FullPackets(const Link& link) {
    const ProviderInfo& info = link.device.info;
    const size_t packets = info.burst_bytes / (link.config.mtu + wire::kMaxOverheadBytes);
    return std::clamp<size_t>(packets, 1, info.burst_datagrams);
  }

  uint32_t packets() const { return packets_; }
  uint64_t payload_bytes() const { return payload_bytes_; }

  // Whether there might be no room for another packet: now, and once `packet` has been added.
  bool full() const { return packets_ > 0 && Ends(packets_, bytes_); }
  bool FullAfter(const wire::DataPacket& packet) const {
    return Ends(packets_ + 1, bytes_ + packet.payload.size() + wire::kMaxOverheadBytes);
  }

  void Add(const wire::DataPacket& packet) {
    const size_t size = wire::Encode(packet, link_.device.framing, outbox_.next());
    outbox_.Commit(size, route_);
    ++packets_;
    bytes_ += size;
    payload_bytes_ += packet.payload.size();
    Counters& counters = link_.counters;
    ++counters.data_packets_sent;
    ++counters.planes[route_.plane].packets_sent;
    counters.planes[route_.plane].bytes_sent += packet.payload.size();
  }

  // Writes the last packet anew, with other flags. There need not be one.
  void Amend(const wire::DataPacket& packet) {
    if (packets_ == 0) return;
    wire::Encode(packet, link_.device.framing, outbox_.datagrams().back().bytes.data());
  }

 private:
  bool Ends(size_t packets, size_t bytes) const {
    const ProviderInfo& info = link_.device.info;
    return packets == info.burst_datagrams ||
           bytes + link_.config.mtu + wire::kMaxOverheadBytes > info.burst_bytes;
  }

  Link& link_;
  Route route_;
  Outbox& outbox_;
  uint32_t packets_ = 0;
  size_t bytes_ = 0;
  uint64_t payload_bytes_ = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_BURST_H_
