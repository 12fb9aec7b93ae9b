#ifndef METAROCE_TRANSPORT_QP_TRANSMITTER_H_
#define METAROCE_TRANSPORT_QP_TRANSMITTER_H_

#include <cstdint>

#include "metaroce/provider.h"
#include "transport/qp/burst.h"
#include "transport/qp/recovery.h"

namespace metaroce::transport {

// Builds the data packets of a connection, one burst of one flow in each turn that the engine gives
// it (§7.2). Retransmissions go first. Otherwise congestion control chooses a flow with window, the
// tags supply packets, and each is bound to the flow's next FSN. After a packet with a whole MTU of
// payload, the rest of its message follows as a wire::Train, and after a message of one packet,
// others like it as a wire::MessageRun. It has no timers: Recovery has those.
//
// Invariant: every packet written is in its flow's SendTracker, and a burst's last packet requests
// an ack (§4.2.1), even if the burst is cut short.
class Transmitter {
 public:
  Transmitter(ConnectionContext& context, TagSet& tags, Recovery& recovery)
      : context_(context), tags_(tags), recovery_(recovery) {}

  // While it is paused, it sends no new data.
  void SetPaused(bool paused) { paused_ = paused; }

  // Both are false while the QP waits for its rate limiter.
  bool HasResend() const { return recovery_.HasResend() && !recovery_.cc().paced(); }
  bool HasNewData() const {
    return HasPacket() && recovery_.cc().HasWindow() && !recovery_.cc().paced();
  }
  // The local ports of the flows that have window for new data.
  PortSet ReadyPorts() const { return recovery_.router().paths().PortsOf(recovery_.cc().ready()); }
  uint32_t burst() const { return recovery_.cc().windows().burst(); }
  // Writes one burst: retransmissions if there are any, or else up to `budget` new packets on one
  // of `ports`. With CongestionParameters::whole_bursts, new packets also fill up a burst of
  // retransmissions. The outbox must have room for a burst.
  void TakeTurn(Time now, uint32_t budget, PortSet ports, Outbox& outbox);

 private:
  bool HasPacket() const { return !paused_ && tags_.HasPacket(!recovery_.blocked_on_hrnr()); }
  void SendNew(Time now, const cc::Turn& turn, Burst& burst);
  bool SendTrain(const PacketId& id, wire::DataPacket& leader, uint32_t most, bool all_ask,
                 SendTracker& tracker, Burst& burst);
  void SendAgain(Time now, uint32_t id, Burst& burst);
  bool AddWithoutPayload(const PacketId& id, wire::DataPacket& packet, Burst& burst);
  wire::DataPacket NewPacket(Time now, uint32_t id, wire::Fsn una) const;

  ConnectionContext& context_;
  TagSet& tags_;
  Recovery& recovery_;
  bool paused_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_TRANSMITTER_H_
