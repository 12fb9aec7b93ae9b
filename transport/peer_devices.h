#ifndef METAROCE_TRANSPORT_PEER_DEVICES_H_
#define METAROCE_TRANSPORT_PEER_DEVICES_H_

#include <algorithm>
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
  // The answers to its hellos have `key`, which is even, or the next number.
  PeerDevice(const ConnectionContext& context, uint32_t key, std::shared_ptr<SendingShards> senders,
             TimerQueue<PeerDevice>& checks)
      : budget(std::move(senders)),
        watch(context, key),
        path_mtu(context, key + 1,
                 [this, &checks] { checks.FireBy(check_timer, path_mtu.deadline()); }) {}

  PeerBudget budget;
  PeerWatch watch;
  PathMtu path_mtu;
  uint32_t watchers = 0;  // How many QPs should fail if its process ends.
  bool ticking = false;
  // Until the first tick, a report of a closed UDP port may date from before the peer opened it.
  bool is_new = true;
  TimerQueue<PeerDevice>::Timer timer{this};
  TimerQueue<PeerDevice>::Timer check_timer{this};
};

// The peer devices of our QPs, and the timers of their PeerWatches and PathMtus.
class PeerDevices {
 public:
  explicit PeerDevices(const EngineContext& engine) : engine_(engine) {}

  // The peer device of a connected QP. It exists for as long as someone keeps the pointer.
  std::shared_ptr<PeerDevice> Of(const ConnectionContext& context);

  void AddWatcher(PeerDevice& peer) {
    if (peer.watchers++ == 0 && engine_.info.reports_closed_ports) Wake(peer);
  }
  static void RemoveWatcher(PeerDevice& peer) { --peer.watchers; }

  // Returns the peer if that has ended a check of its path that a QP awaits.
  const PeerDevice* HandleAnswer(Time now, const wire::Hello& answer);
  void HandleReplaced(PeerDevice& peer, const Route& from, bool had_answered);
  void HandleClosedPorts(std::span<const Endpoint> listeners);
  // Calls PeerWatch::Survey() for as many peers as the queue of replies has room for, in rotation.
  void Survey(Time now, Time driven_at);
  // Of the farthest peer that has answered a PeerWatch, even one that no QP leads to any more.
  Duration LongestRoundTrip() const;

  Time deadline() const { return std::min(timers_.deadline(), checks_.deadline()); }
  Time watch_deadline() const { return timers_.deadline(); }
  // Calls checked(peer) where HandleAnswer() would return it.
  void HandleCheckTimers(Time now, absl::FunctionRef<void(const PeerDevice&)> checked);
  // Calls ended(peer, since) for each peer that is found to have ended. `since` is when that was
  // first suspected.
  void HandleTimers(Time now, absl::FunctionRef<void(const PeerDevice&, Time)> ended);

 private:
  void Wake(PeerDevice& peer) {
    if (!std::exchange(peer.ticking, true)) timers_.FireBy(peer.timer, Time());
  }

  const EngineContext& engine_;
  TimerQueue<PeerDevice> timers_;
  TimerQueue<PeerDevice> checks_;
  std::map<PeerIdentity, std::weak_ptr<PeerDevice>> by_identity_;
  std::map<uint32_t, PeerDevice*> by_key_;
  uint32_t made_ = 0;
  uint32_t last_surveyed_ = 0;
  Duration longest_former_rtt_ = Duration::zero();
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PEER_DEVICES_H_
