#ifndef METAROCE_TRANSPORT_PEER_WATCH_H_
#define METAROCE_TRANSPORT_PEER_WATCH_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "metaroce/provider.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

// Detects that the process of one peer device has ended. Silence cannot show that, since the
// process may only be stopped. The evidence is that its UDP port is closed, or that another device
// answers there. A periodic hello provokes either.
//
// A firewall or a wrong route can give the same evidence on one plane. So it counts only on a path
// where the device has answered before, or if all paths give it. It is then confirmed by several
// quick rounds of hellos on all paths, none of which may be answered.
//
// The hellos also measure the round trip, which a device that only receives has no other way to do.
class PeerWatch {
 public:
  // It takes its paths from `context`, and puts `key` in the high half of its challenges.
  PeerWatch(const ConnectionContext& context, uint32_t key);
  static uint32_t KeyOf(const wire::Hello& answer) { return answer.response >> 32; }

  void OnAnswer(Time now, const wire::Hello& answer);
  void OnClosed(const Endpoint& listener);
  // A different device has answered from there, for a QP that the watched device had.
  // `had_answered` says that this QP was acknowledged on that plane before.
  void OnReplaced(const Route& from, bool had_answered);
  bool seems_closed() const { return closed_ != 0; }
  // The shortest so far, or 0.
  Duration round_trip() const;

  // For a report: asks on every path, unless it is still too early to judge the last time. What
  // has arrived since `driven_at` may be waiting in the provider.
  void Survey(Time now, Time driven_at);
  // Whether nothing has answered from there since a Survey() that can be judged.
  bool IsSilent(const Endpoint& peer, Time driven_at) const;

  // Sends the next hellos, and returns when to call again.
  Time Tick(Time now);
  // Call after Tick(). If the device has now surely ended, returns when that was first suspected.
  std::optional<Time> TakeEnd();

 private:
  void Measure(Time now, Time asked, uint32_t path);
  bool Ask(Time now, uint32_t path);
  bool CanJudgeSurvey(Time driven_at) const;

  EngineContext& engine_;
  uint64_t id_;
  uint32_t key_;
  uint32_t asked_qp_;
  std::vector<Route> paths_;  // One to each remote port that we reach.
  // Sets of those paths: where the device has answered, and where it has seemed closed or replaced
  // since its last answer.
  PortSet answering_ = 0;
  PortSet closed_ = 0;
  // Where the latest Survey() is unanswered, and where the one before it still is.
  PortSet unanswered_ = 0;
  PortSet silent_ = 0;
  Time surveyed_at_ = Time::min();
  uint16_t entropy_ = 0;
  uint32_t ticks_ = 0;
  uint32_t rounds_ = 0;
  Time suspected_at_ = {};
  Duration latest_rtt_ = Duration::zero();
  Duration least_rtt_ = Duration::max();
  Time first_answer_at_ = kNever;
  bool measured_twice_ = false;
  bool answered_ = false;  // Whether it has answered since the last tick.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PEER_WATCH_H_
