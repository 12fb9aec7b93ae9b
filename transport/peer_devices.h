#ifndef METAROCE_TRANSPORT_PEER_DEVICES_H_
#define METAROCE_TRANSPORT_PEER_DEVICES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/timer_queue.h"
#include "transport/peer_watch.h"
#include "transport/qp/connection_context.h"
#include "transport/qp/peer_budget.h"

namespace metaroce::transport {

// What all our QPs to one peer device share.
struct PeerDevice {
  PeerDevice(const ConnectionContext& context, uint32_t key, std::shared_ptr<SendingShards> senders)
      : budget(std::move(senders)), watch(context, key) {}

  PeerBudget budget;
  PeerWatch watch;
  uint32_t watchers = 0;  // How many QPs should fail if its process ends.
  bool ticking = false;
  // Until the first tick, a report of a closed UDP port may date from before the peer opened it.
  bool is_new = true;
  TimerQueue<PeerDevice>::Timer timer{this};
};

// The peer devices of our QPs, and the timers of their PeerWatches.
class PeerDevices {
 public:
  explicit PeerDevices(const EngineContext& engine) : engine_(engine) {}

  // The peer device of a connected QP. It exists for as long as someone keeps the pointer.
  std::shared_ptr<PeerDevice> Of(const ConnectionContext& context);

  void AddWatcher(PeerDevice& peer) {
    if (peer.watchers++ == 0 && engine_.info.reports_closed_ports) Wake(peer);
  }
  static void RemoveWatcher(PeerDevice& peer) { --peer.watchers; }

  void HandleAnswer(Time now, const wire::Hello& answer);
  void HandleReplaced(PeerDevice& peer, const Route& from, bool had_answered);
  void HandleClosedPorts(std::span<const Endpoint> listeners);
  // Of the farthest peer that has answered a PeerWatch, even one that no QP leads to any more.
  Duration LongestRoundTrip() const;

  Time deadline() const { return timers_.deadline(); }
  // Calls ended(peer, since) for each peer that is found to have ended. `since` is when that was
  // first suspected.
  void HandleTimers(Time now, absl::FunctionRef<void(const PeerDevice&, Time)> ended);

 private:
  void Wake(PeerDevice& peer) {
    if (!std::exchange(peer.ticking, true)) timers_.FireBy(peer.timer, Time());
  }

  const EngineContext& engine_;
  TimerQueue<PeerDevice> timers_;
  std::map<PeerIdentity, std::weak_ptr<PeerDevice>> by_identity_;
  std::map<uint32_t, PeerDevice*> by_key_;
  uint32_t made_ = 0;
  Duration longest_former_rtt_ = Duration::zero();
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PEER_DEVICES_H_
