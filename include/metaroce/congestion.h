// The extension point for congestion control (§6.2). docs/congestion.md is the guide.
//
// The baseline algorithm runs on every ack. A controller is called about once a round trip, and
// sets up the next few: it adjusts the baseline's parameters, and may set windows outright.
//
// Calling contract: a controller serves one QP, and is called with the lock of that QP's shard
// held. Controllers on different shards run in parallel. One must not block, throw or call the API.
// Windows are in packets.

#ifndef METAROCE_CONGESTION_H_
#define METAROCE_CONGESTION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "metaroce/time.h"

namespace metaroce {

// They start as the QP's settings of the same names. A controller may leave the settings' ranges:
// zero turns ε, β or λ off. A negative value counts as zero.
struct CongestionParameters {
  double epsilon = 1;
  double beta = 0.5;
  double lambda = 1;
  double gamma = 1;
  Duration omega = Duration::zero();
  uint32_t average_window = 1;
  uint32_t fast_start_burst = 1;
  uint32_t initial_qwnd_max = 1;

  // The rest are not settings.

  // If true, a flow leaves the rest of its window unused rather than send a short
  // burst. Flows with room for a whole burst go first, and new data fills up a burst of resends.
  bool whole_bursts = false;
  // If true, a flow whose last RTT was a fifth above the QP's sends only when no other can.
  bool fast_flows_first = false;
  // The most full packets in a burst, if that is less than the provider sends in one call.
  uint32_t max_burst = UINT32_MAX;
  // The QP's rate limiter (§6.2.1), for new and resent packets, each counted as a full one. The QP
  // may run ahead by ProviderInfo::transmit_ahead and one burst. 0 turns it off.
  double rate_limit_gbps = 0;
  // No new data is sent while this many packets are in flight, whatever the windows. At least 1.
  uint32_t max_in_flight = UINT32_MAX;
  // The loss of a packet that was sent before this time neither costs λ nor shows in the signals.
  Time ignore_losses_before = {};
  // An ack whose RTT is above this does not raise the window.
  Duration max_growth_rtt = Duration::max();
};

// What the acks since the last evaluation have said.
struct AckTally {
  uint32_t delivered = 0;
  uint32_t marked = 0;
  uint32_t retransmissions = 0;  // By selective ack or by timeout.
  uint32_t timeouts = 0;
  // The mean of the samples, each weighted by the packets that its ack delivered; 0 if none was.
  Duration mean_rtt = Duration::zero();
};

struct FlowSignals {
  uint32_t fwnd = 0;
  uint32_t in_flight = 0;
  AckTally recent = {};
};

struct QueuePairSignals {
  Time now = {};
  Duration elapsed = Duration::zero();  // Since the last evaluation.
  AckTally recent = {};
  Duration recent_min_rtt = Duration::zero();
  // Whether data waited for window, with a port free to send it, since the last evaluation.
  bool window_limited = false;

  uint32_t qwnd = 0;
  double qwnd_fraction = 0;
  uint32_t qwnd_max = 0;
  uint32_t in_flight = 0;
  uint64_t packets_to_send = 0;  // An estimate.
  Duration min_rtt = Duration::zero();
  Duration smoothed_rtt = Duration::zero();
  Duration rtt_deviation = Duration::zero();

  // The peer's latest rate hint, and the sum of our own usable ports. Each is 0 if it is unknown.
  uint32_t target_gbps = 0;
  double link_gbps = 0;
  // The recent sending rate of all the QPs of this shard, with each packet counted as a full one.
  double device_gbps = 0;
  uint32_t planes = 0;
  uint32_t mtu = 0;
  uint32_t burst = 0;  // How many full packets the provider sends in one call.
  // The same for small messages, if the last burst of several packets had a run of them; else 0.
  uint32_t small_burst = 0;
};

// A controller's access to its QP. It is valid only during one call.
class CongestionContext {
 public:
  virtual const TransportConfig& config() const = 0;
  virtual const QueuePairSignals& signals() const = 0;
  virtual CongestionParameters& parameters() = 0;

  // Every flow that has ever had a window is below this number.
  virtual uint32_t flow_count() const = 0;
  virtual FlowSignals flow(uint32_t id) const = 0;
  // The flow's smoothed RTT and its deviation, or the QP's if it has none yet.
  virtual Duration smoothed_rtt(uint32_t id) const = 0;
  virtual Duration rtt_deviation(uint32_t id) const = 0;

  // QWND stays the sum of the flows' windows. Both calls stop at `fwnd_max`, `qwnd_min` and
  // QWND_max, and a flow from `flows` upward gets no window.
  virtual void SetFwnd(uint32_t id, uint32_t packets) = 0;
  // A decrease comes from the flows in proportion. An increase goes where the baseline's would.
  virtual void SetQwnd(uint32_t packets) = 0;
  // Adds the window of one flow to another's, as far as `fwnd_max` allows. QWND stays as it is.
  virtual void MoveFwnd(uint32_t from, uint32_t to) = 0;
  // Gives the flow another path on its plane, once its packets in flight have been acknowledged.
  virtual void Reroute(uint32_t id) = 0;

  // Shared by a shard's controllers. Device::controller_counters() sums the shards' (§6.2.3).
  virtual std::span<uint64_t, kControllerCounters> counters() = 0;

 protected:
  CongestionContext() = default;
  CongestionContext(const CongestionContext&) = default;
  CongestionContext& operator=(const CongestionContext&) = default;
  ~CongestionContext() = default;
};

class CongestionController {
 public:
  CongestionController() = default;
  CongestionController(const CongestionController&) = delete;
  CongestionController& operator=(const CongestionController&) = delete;
  virtual ~CongestionController() = default;

  // Before each fast start, when there are no windows to set. Only the parameters take effect.
  virtual void Start(CongestionContext& /*qp*/) {}
  // On the first ack after fast start, and then on the first after each further round trip.
  virtual void Evaluate(CongestionContext& qp) = 0;
};

// Makes the controller of one QP as it connects. With a null result the baseline runs alone.
using ControllerFactory = std::function<std::unique_ptr<CongestionController>()>;

}  // namespace metaroce

#endif  // METAROCE_CONGESTION_H_
