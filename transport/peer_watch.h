#ifndef METAROCE_TRANSPORT_PEER_WATCH_H_
#define METAROCE_TRANSPORT_PEER_WATCH_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "metaroce/provider.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

// Finds out that the process of one peer device has ended. Silence never shows that. The sign is a
// UDP port that is closed, or that another device answers at, and a hello now and then draws it.
//
// A firewall or a wrong route gives the same sign on a plane. So it counts only where the device
// has answered before, or if it is on all planes, and only if some quick rounds on all go
// unanswered.
class PeerWatch {
 public:
  // A hello of the watch goes from the second QP index to the first, which no QP ever has.
  static constexpr uint32_t kAskedIndex = 0;
  static constexpr uint32_t kAskingIndex = 1;
  static bool IsFor(uint32_t qp, uint32_t index) { return (qp & 0xff00ffff) == index; }

  // It takes its paths from `context`, and puts `key` in the high half of its challenges.
  PeerWatch(const ConnectionContext& context, uint32_t key);
  static uint32_t KeyOf(const wire::Hello& answer) { return answer.response >> 32; }

  void OnAnswer(const wire::Hello& answer);
  void OnClosed(const Endpoint& listener);
  // Another device has answered from there, for a QP of this one, which may have answered there
  // too.
  void OnReplaced(const Route& from, bool had_answered);
  bool has_sign() const { return closed_ != 0; }

  // Sends the next hellos, and returns when to call again.
  Time Tick(Time now);
  // After a tick: since when the device has seemed to be gone, if it now counts as that.
  std::optional<Time> TakeEnd();

 private:
  void Ask(uint32_t path);

  EngineContext& engine_;
  uint64_t id_;
  uint32_t key_;
  uint32_t asked_qp_;
  std::vector<Route> paths_;  // One to each of its ports that we reach.
  // Sets of those: where it has answered, and where there has been a sign since its last answer.
  PortSet answering_ = 0;
  PortSet closed_ = 0;
  uint32_t ticks_ = 0;
  uint32_t rounds_ = 0;
  Time suspected_at_ = {};
  bool answered_ = false;  // Since the last tick.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PEER_WATCH_H_
