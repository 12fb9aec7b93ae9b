#include "tools/ping/responder.h"

namespace metaroce::ping {

size_t Responder::Step(Time now) {
  size_t probes = 0;
  port_.Receive(now, [&](const Probe& probe) {
    ++probes;
    if (probe.purpose == Purpose::kCounted) Count(probe);
    port_.Queue(now, probe);
    if (probe.purpose != Purpose::kStream) port_.Flush(now);
  });
  port_.Flush(now);
  return probes;
}

void Responder::Count(const Probe& probe) {
  std::vector<bool>& counted = counted_[probe.server_port][probe.client_port];
  counted.resize(kMaxCount);
  if (probe.sequence >= kMaxCount || counted[probe.sequence]) return;
  counted[probe.sequence] = true;
  ++ours_.ports[probe.server_port].heard[probe.client_port];
}

}  // namespace metaroce::ping
