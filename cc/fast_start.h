#ifndef METAROCE_CC_FAST_START_H_
#define METAROCE_CC_FAST_START_H_

#include <cstdint>
#include <optional>

#include "base/bitset256.h"
#include "cc/windows.h"
#include "metaroce/config.h"
#include "metaroce/congestion.h"

namespace metaroce::cc {

// Chooses the flows for a QP's first packets, during which sending itself opens the windows
// (§6.1.3).
//
// First it sends one packet on each plane, so that all are in use however early fast start ends.
// Then it fills each flow in order to `fast_start_burst`, and then the flows take turns.
class FastStart {
 public:
  FastStart(const TransportConfig& config, const CongestionParameters& parameters, uint32_t planes);

  bool Full(const Windows& windows) const { return windows.qwnd() >= qwnd_max_; }

  // Call the rest only while Full() is false.

  // The flows that could take a turn.
  const Bitset256& ready() const { return ready_; }
  // Chooses one of `eligible`.
  std::optional<Turn> NextTurn(const Windows& windows, const Bitset256& eligible);
  void OnSent(uint32_t flow, uint32_t packets, Windows& windows);

 private:
  enum class Stage : uint8_t { kFirstPackets, kFilling, kRotating };

  // The window at which a flow is done with this stage.
  uint32_t limit() const;
  void Begin(Stage stage, const Windows& windows);

  uint32_t flows_;
  uint32_t fwnd_max_;
  uint32_t qwnd_max_;
  uint32_t burst_;
  Stage stage_;
  Bitset256 ready_;
  uint32_t rotating_ = 0;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_FAST_START_H_
