#ifndef METAROCE_TRANSPORT_QP_PATH_MTU_H_
#define METAROCE_TRANSPORT_QP_PATH_MTU_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "metaroce/provider.h"
#include "transport/path/local_ports.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

struct ConnectionContext;
struct EngineContext;

// Finds the longest PDU that gets to one peer device from each of our planes, for all the QPs to
// it. ICMP may never arrive, so it sends hellos that are padded to several sizes, as in RFC 8899.
//
// A check has steps. Each sends the wanted size, sizes in between, and last the longest that has
// been answered, whose answer ends the step. An answer to the wanted size ends the check, so a wide
// path costs two packets. Otherwise the steps close in on the limit. Loss and full queues spare
// some sizes and not others, so a limit counts only once it has been answered several times running
// while the next size, sent just before, has not.
//
// It sends nothing unless a QP asks for a check: as it connects, or when a long packet seems stuck.
class PathMtu {
 public:
  static constexpr uint32_t kNoLimit = UINT32_MAX;

  // It puts `key` in the high half of its challenges, and calls wake() when its deadline may have
  // come closer.
  PathMtu(const ConnectionContext& context, uint32_t key, std::function<void()> wake);

  // A longer PDU has been found not to arrive.
  uint32_t LimitOn(uint8_t plane) const {
    return (narrow_ & PortBit(plane)) == 0 ? kNoLimit : planes_[plane].limit;
  }
  // The longest PDU that the plane's last finished check got through, or 0.
  uint32_t ProvenOn(uint8_t plane) const {
    return plane < planes_.size() ? planes_[plane].proven : 0;
  }
  // Whether an earlier check got more through than the limit.
  bool WasWiderOn(uint8_t plane) const { return planes_[plane].widest > planes_[plane].limit; }
  // The planes with a check whose end Await() will be told of.
  PortSet awaited() const { return awaited_; }
  // The planes under a check that have answered in it, or in the last.
  PortSet answering() const { return answering_; }

  // Checks whether that many bytes get through on the route, unless its plane was checked lately.
  void Check(Time now, const Route& route, uint32_t bytes);
  // The same for a plane with a limit, which may have gone. It does so far less often.
  void CheckAgain(Time now, const Route& route, uint32_t bytes);

  // Asks to hear of the end of the checks that are under way.
  void Await() { awaited_ = checking_; }

  // These two return whether such a check has ended.
  bool OnAnswer(Time now, const wire::Hello& answer);
  bool HandleTimer(Time now);
  Time deadline() const;

 private:
  struct Plane {
    uint32_t limit = kNoLimit;
    uint32_t proven = 0;
    uint32_t widest = 0;
    Time ended_at = Time::min();

    // The present check. The limit is at least `fits`, and seems to be below `fails`.
    Route route = {};
    std::vector<Endpoint> tried;
    uint32_t wanted = 0;
    uint32_t fits = 0;
    uint32_t fails = 0;
    uint32_t last_sent = 0;  // The size that ends the step.
    uint32_t stride = 0;     // Between the step's sizes.
    uint32_t confirmations = 0;
    uint32_t step = 0;  // It counts on through all checks.
    uint32_t first_step = 0;
    Time step_began = {};
    Time resend_at = {};
  };

  void BeginStep(Time now, Plane& plane, Duration wait);
  void Send(const Plane& plane) const;
  bool End(Time now, Plane& plane);

  EngineContext& engine_;
  std::function<void()> wake_;
  uint64_t device_;
  uint32_t key_;
  uint32_t asked_qp_;
  Duration first_wait_;
  Duration patience_;  // How long a step may go unanswered.
  PortSet narrow_ = 0;
  PortSet checking_ = 0;
  PortSet answering_ = 0;
  PortSet awaited_ = 0;
  std::vector<Plane> planes_;  // Empty until the first check.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_PATH_MTU_H_
