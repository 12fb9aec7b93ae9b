#ifndef METAROCE_TRANSPORT_QP_RECEIVER_H_
#define METAROCE_TRANSPORT_QP_RECEIVER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/ring.h"
#include "metaroce/provider.h"
#include "transport/flow/ack_delay.h"
#include "transport/flow/receive_tracker.h"
#include "transport/message/tag_set.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// The inbound half of a connection. It passes each packet with a new FSN to the tags, records
// whether they accepted or refused it, and sends the acks of §4.2.2. However many packets of a
// burst call for an ack, a flow sends only one.
class Receiver {
 public:
  Receiver(ConnectionContext& context, TagSet& tags)
      : context_(context), tags_(tags), ack_delay_(context.config.ack_delay) {}

  // These two return false for a packet that must fail the QP (§5.5). `packet` is `datagram`,
  // decoded. If `rest` begins with a wire::Train or wire::MessageRun behind it, that is handled too
  // and removed.
  bool HandleData(Time now, const wire::DataPacket& packet, const Datagram& datagram,
                  std::span<const Datagram>& rest);
  // Answers a reserved opcode, of which only the base header can be read (§5.5.2).
  bool HandleUnknownOpcode(const wire::BaseHeader& base, const Route& from);

  // Call as the QP connects, when its settings are final.
  void Start() { ack_delay_ = AckDelay(context_.config.ack_delay); }
  // From now on only repeats are acknowledged, and the rest is refused (§5.2.6).
  void Stop();
  // Until then, a packet that a stopped queue would NAK gets no answer at all.
  void StaySilent(Time until) { silent_until_ = until; }
  // Whether any data packet has arrived.
  bool heard() const { return !flows_.empty(); }

  // Tells the peer that `tag` is ready again (§4.10.1).
  void SendRnrCancel(uint8_t tag, wire::Csn posted);

  bool HasAck() const { return !due_.empty(); }
  // Writes as many of the acks that are due as fit.
  void WriteAcks(Outbox& outbox);

  // Call when data has been added to `outbox`. A delayed ack then follows it.
  void OnDataSent(Time now, Outbox& outbox);
  // Makes the delayed ack, if there is one, due at once.
  void ReleaseAck();
  Time deadline() const { return delayed_ ? ack_delay_.reply_by() : kNever; }
  void HandleTimer(Time now);

 private:
  struct Flow {
    ReceiveTracker tracker;
    Route from;  // These three are of the latest packet.
    wire::Timestamp timestamp;
    uint8_t tag = 0;
    uint8_t ce_count = 0;
    bool ack_due = false;
    bool listed = false;  // Whether it is in due_.
  };

  Flow& FlowAt(uint16_t id) {
    return id < flows_.size() && flows_[id] != nullptr ? *flows_[id] : AddFlow(id);
  }
  Flow& AddFlow(uint16_t id);
  uint32_t HandleTrain(const wire::DataPacket& leader, const Datagram& datagram,
                       std::span<const Datagram> rest);
  uint32_t HandleRun(const wire::DataPacket& leader, const Datagram& datagram,
                     std::span<const Datagram> rest);
  void OnRepeat(const wire::DataPacket& packet, ReceiveTracker::Arrival arrival);
  void OnPlaced(Time now, const wire::DataPacket& packet, bool whole, Flow& flow);
  void AckStoredPackets();
  void CountPlaced(const Route& from, uint32_t packets, uint64_t bytes);
  void UpdateRateAdvisor(const wire::Meth& meth, bool marked);
  void CountMark(uint16_t id, Flow& flow);
  Route ReturnRoute(const Route& from) const {
    return context_.ReturnRoute(from, ack_on_drained_port_);
  }
  void OweAck(uint16_t id);
  void AckNow(uint16_t id);
  wire::AckPacket TakeAck(uint16_t id);
  void Nak(const wire::DataPacket& packet, wire::AckStatus status, const Route& from);

  ConnectionContext& context_;
  TagSet& tags_;
  std::vector<std::unique_ptr<Flow>> flows_;
  // The flows that may owe an ack.
  Ring<uint16_t> due_;
  AckDelay ack_delay_;
  cc::RateAdvisor::SenderEntry sender_entry_;
  // The newest timestamp that has arrived on any flow.
  std::optional<wire::Timestamp> latest_sent_;
  bool peer_has_more_ = false;  // Whether that packet said that the peer has more to send (§8.2.1).
  std::optional<uint16_t> delayed_;  // The flow whose ack is delayed.
  // The flow of the latest BRNR. RNR-Cancels take its return route, which is known to work.
  uint16_t refused_on_ = 0;
  Time silent_until_ = {};
  bool stopped_ = false;
  // Set when timeouts have moved the peer to one of our drained ports. Our acks from the other
  // ports may then be what is lost, so they leave by the drained port too.
  bool ack_on_drained_port_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_RECEIVER_H_
