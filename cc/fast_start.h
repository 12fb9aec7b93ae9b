#ifndef METAROCE_CC_FAST_START_H_
#define METAROCE_CC_FAST_START_H_

#include <cstdint>

#include "cc/windows.h"
#include "metaroce/config.h"

namespace metaroce::cc {

// Where the first packets of a QP go, while sending itself opens the windows (§6.1.3).
//
// First one packet on each plane, so that all have begun however early fast start ends. Then each
// flow in order is filled to fast_start_burst, and then the flows take turns.
class FastStart {
 public:
  FastStart(const TransportConfig& config, uint32_t planes);

  bool Full(const Windows& windows) const { return windows.qwnd() >= qwnd_max_; }

  // It must not be full.
  Turn NextTurn(const Windows& windows);

 private:
  uint32_t flows_;
  uint32_t first_flows_;  // One for each plane.
  uint32_t fwnd_max_;
  uint32_t qwnd_max_;
  uint32_t burst_;
  uint32_t filling_ = 0;
  uint32_t rotating_ = 0;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_FAST_START_H_
