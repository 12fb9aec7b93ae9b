#ifndef METAROCE_TOOLS_PING_RESPONDER_H_
#define METAROCE_TOOLS_PING_RESPONDER_H_

#include <array>
#include <cstdint>
#include <vector>

#include "metaroce/provider.h"
#include "tools/ping/echo_port.h"
#include "tools/ping/side.h"

namespace metaroce::ping {

// The server's part: it sends each probe back, and counts in `ours` those that measure loss.
class Responder {
 public:
  // The provider and the sides must outlive it.
  Responder(Provider& provider, Side& ours, const Side& theirs, const TransportConfig& config)
      : port_(provider, Role::kServer, ours, theirs, config), ours_(ours) {}

  // Answers one burst. Returns how many probes it had.
  size_t Step(Time now);

 private:
  void Count(const Probe& probe);

  EchoPort port_;
  Side& ours_;
  std::array<std::array<std::vector<bool>, kMaxPlanes>, kMaxPlanes> counted_;
};

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_RESPONDER_H_
