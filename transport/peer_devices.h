#ifndef METAROCE_TRANSPORT_PEER_DEVICES_H_
#define METAROCE_TRANSPORT_PEER_DEVICES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/timer_queue.h"
#include "transport/peer_budget.h"
#include "transport/peer_watch.h"
#include "transport/qp/connection_context.h"

namespace metaroce::transport {

// What the QPs that lead to one device have in common.
struct PeerDevice {
  PeerDevice(const ConnectionContext& context, uint32_t key) : watch(context, key) {}

  PeerBudget budget;
  PeerWatch watch;
  uint32_t watchers = 0;  // The QPs that fail if its process ends.
  bool ticking = false;
  // Until its first tick, a report of a closed port may be older than the device.
  bool is_new = true;
  TimerQueue<PeerDevice>::Timer timer{this};
};

// The devices that our QPs lead to, and the schedule of their watches.
class PeerDevices {
 public:
  explicit PeerDevices(const EngineContext& engine) : engine_(engine) {}

  // That of a connected link. It lasts as long as the caller's share in it.
  std::shared_ptr<PeerDevice> Of(const ConnectionContext& context);

  void AddWatcher(PeerDevice& peer) {
    if (peer.watchers++ == 0 && engine_.info.reports_closed_ports) Wake(peer);
  }
  static void RemoveWatcher(PeerDevice& peer) { --peer.watchers; }

  void HandleAnswer(const wire::Hello& answer);
  void HandleReplaced(PeerDevice& peer, const Route& from, bool had_answered);
  void HandleClosedPorts(std::span<const Endpoint> listeners);

  Time deadline() const { return timers_.deadline(); }
  // Calls ended(peer, since) for each that has seemed to be gone since then, and for long enough.
  void HandleTimers(Time now, absl::FunctionRef<void(const PeerDevice&, Time)> ended);

 private:
  using Identity = std::tuple<decltype(Endpoint::host), uint32_t, uint64_t>;

  void Wake(PeerDevice& peer) {
    if (!std::exchange(peer.ticking, true)) timers_.FireBy(peer.timer, Time());
  }

  const EngineContext& engine_;
  TimerQueue<PeerDevice> timers_;
  std::map<Identity, std::weak_ptr<PeerDevice>> by_identity_;
  std::map<uint32_t, PeerDevice*> by_key_;
  uint32_t made_ = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PEER_DEVICES_H_
