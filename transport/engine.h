// The protocol for one shard of a device. It does no I/O, reads no clock and has no thread. The
// only locks that it takes are the device's for its keys, and that of a completion queue or shared
// receive queue which other shards use.
//
// Calling contract: one caller at a time, with a time that never goes back. Hand it what arrived
// (HandleDatagrams, even if that is nothing), then the time (HandleTimers), then take what it has
// to send (PollTransmit) until HasOutput() is false. Call again when something arrives or is
// posted, or at deadline().

#ifndef METAROCE_TRANSPORT_ENGINE_H_
#define METAROCE_TRANSPORT_ENGINE_H_

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/intrusive_queue.h"
#include "base/timer_queue.h"
#include "metaroce/provider.h"
#include "transport/datagram/datagram_qps.h"
#include "transport/peer_devices.h"
#include "transport/qp/connection.h"
#include "transport/qp/engine_context.h"
#include "transport/qp/report.h"
#include "transport/queue_pair_table.h"
#include "transport/unknown_peers.h"

namespace metaroce::transport {

class Engine {
 public:
  // `config.transport` applies to packets that belong to no QP.
  Engine(const Provider& provider, const Config& config, const EngineEnvironment& device);

  absl::Status CheckController(const std::string& name) const;
  uint32_t max_mtu() const { return context_.max_mtu; }
  const LocalPorts& ports() const { return context_.ports; }
  void SetDrained(Time now, size_t plane, bool drained);

  RegionTable& regions() { return context_.regions; }

  // The slot is the caller's to use until Close(). See QueuePairOptions::number.
  absl::StatusOr<QueuePairSlot*> Open(ConnectionOptions options,
                                      std::optional<uint32_t> number = {});
  // See Connection::Connect().
  absl::Status Connect(Time now, QueuePairSlot& qp, const Address& peer,
                       const TransportConfig& config);
  absl::Status Discover(Time now, QueuePairSlot& qp, const Contact& peer,
                        const TransportConfig& config);
  void Close(Time now, QueuePairSlot& qp);

  absl::StatusOr<DatagramQp*> OpenDatagramQp(const DatagramQpOptions& options,
                                             std::optional<uint32_t> number);
  void CloseDatagramQp(Time now, DatagramQp& qp);
  DatagramQps& datagram_qps() { return datagram_qps_; }

  // Runs call(connection), updates the QP's place in the schedules, and returns the call's result.
  template <typename Call>
  absl::Status Change(QueuePairSlot& qp, Call call) {
    absl::Status status = call(qp.connection_);
    Reschedule(qp);
    return status;
  }
  // These two are as Change(), but skip the schedules where they cannot be affected.
  absl::Status Post(QueuePairSlot& qp, uint8_t tag, std::span<const WorkRequest> requests) {
    return qp.connection_.Post(tag, requests, [&] { Reschedule(qp); });
  }
  static absl::Status PostReceive(QueuePairSlot& qp, uint8_t tag, std::span<const LocalBuffer> list,
                                  const ReceiveOptions& options) {
    return qp.connection_.PostReceive(tag, list, options);
  }
  // Sends an RNR-Cancel for a tag that waited for a shared receive. False if it waits no more.
  bool AnnounceReceive(SharedReceives::Waiter waiter);

  void HandleDatagrams(Time now, std::span<const Datagram> datagrams);
  // If this is true, pass Provider::TakeClosedPorts() to HandleClosedPorts() before HandleTimers().
  bool WantsClosedPorts(Time now) const { return now >= peers_.watch_deadline(); }
  void HandleClosedPorts(std::span<const Endpoint> closed) { peers_.HandleClosedPorts(closed); }
  void HandleTimers(Time now);
  // Adds acks, and then a burst from each ready QP in turn (§7.2), for as long as they fit.
  void PollTransmit(Time now, Outbox& outbox);
  // Makes every delayed ack (see AckDelay) due at once.
  void ReleaseAcks();
  // See Connection::WaivePacing().
  void WaivePacing();
  // While this is set, only repeats of delivered packets are acknowledged. New data is dropped.
  void SetDropsNewData(bool drops) { context_.drops_new_data = drops; }

  bool HasOutput() const {
    return HasReplies() || !acking_.empty() || !ready_.empty() || datagram_qps_.HasOutput() ||
           (awaited_ports_ & ~context_.ports.busy()) != 0;
  }
  bool HasReplies() const { return !context_.replies.empty(); }
  // When to call HandleTimers() and PollTransmit() next. There may turn out to be nothing to do.
  Time deadline() const {
    const Time timers = std::min({timers_.deadline(), peers_.deadline(), datagram_qps_.deadline()});
    return awaited_ports_ == 0 ? timers : std::min(timers, context_.ports.FreeAt(awaited_ports_));
  }

  bool HasPacketsInFlight() const { return in_flight_ > 0; }
  // See Connection::AboutToSend(). It visits every QP.
  bool AnyAboutToSend() const;
  // When a data packet last arrived.
  Time last_data() const { return last_data_; }
  // See PeerDevices::LongestRoundTrip(). It visits every peer.
  Duration LongestRoundTrip() const { return peers_.LongestRoundTrip(); }
  // Counts the peers' messages that gave no completion here.
  uint64_t one_sided_messages() const { return context_.one_sided_messages; }
  // It visits every QP.
  Counters counters() const;
  const ControllerCounters& controller_counters() const { return context_.controller_counters; }
  // The QP numbers in use, in no order, including those of closed QPs that still linger.
  std::vector<uint32_t> Numbers() const { return qps_.Numbers(); }
  // Nothing if there is no such QP. All that arrived before `driven_at` has been handled.
  std::optional<QueuePairReport> Report(Time now, Time driven_at, uint32_t number) const;
  // A QP judges its planes only by what it sends. This asks the peers on every plane, so that a
  // later Report() can tell also for one that is idle or only receives.
  void SurveyPlanes(Time now, Time driven_at) { peers_.Survey(now, driven_at); }
  // When the provider last had no packets for us.
  Time last_drained() const { return context_.last_drained; }

 private:
  void Dispatch(Time now, std::span<const Datagram> datagrams);
  void WarnOfRefusals(Time now);
  bool Admit(Time now, const wire::Pdu& pdu, const Datagram& datagram);
  bool Forward(uint32_t number, const Datagram& datagram) const;
  void HandleControl(Time now, QueuePairSlot* qp, const wire::Pdu& pdu, const Datagram& datagram);
  void Attach(Time now, QueuePairSlot& qp);
  std::vector<QueuePairSlot*> QpsTo(const PeerDevice& peer) const;
  void OnPathChecked(const PeerDevice& peer);
  void SetWatching(QueuePairSlot& qp, bool watching);
  void OnPeerEnded(Time now, const PeerDevice& peer, Time since);
  void FollowPorts(Time now);
  void ReportPorts(PortSet were_up) const;
  void OnPortsChanged(Time now);
  bool WriteAcks(Outbox& outbox);
  bool GiveTurn(Time now, Outbox& outbox);
  bool GiveConnectionTurn(Time now, Outbox& outbox);
  void TakeTurn(Time now, QueuePairSlot& qp, PortSet ports, Outbox& outbox);
  void WaitForPorts(QueuePairSlot& qp, PortSet ports);
  void Reschedule(QueuePairSlot& qp);
  void Destroy(QueuePairSlot& qp);
  void DestroyExcessLingering();

  EngineContext context_;
  std::function<uint64_t()> random_;
  std::function<bool(uint8_t, const Datagram&)> forward_;
  bool reports_ports_;  // Every shard sees a link change, and the first makes the event.
  // Of packets that belong to no connection, and of connections that have been destroyed.
  Counters counters_;
  IntrusiveQueue<QueuePairSlot> ready_;
  IntrusiveQueue<QueuePairSlot> acking_;
  // A QP whose flows with open windows are all on busy ports waits in the queue of each such port.
  // These queues are served before `ready_`.
  std::array<IntrusiveQueue<QueuePairSlot>, kMaxPlanes> at_port_;
  PortSet awaited_ports_ = 0;  // The ports whose queue in `at_port_` may have a QP in it.
  TimerQueue<QueuePairSlot> timers_;
  UnknownPeers unknown_peers_;
  PeerDevices peers_;
  QueuePairTable qps_;
  DatagramQps datagram_qps_;
  bool datagrams_went_last_ = false;
  bool awaits_first_data_ = false;  // Only with a UD QP.
  uint64_t in_flight_ = 0;
  Time last_data_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_ENGINE_H_
