#include "transport/path/local_ports.h"

#include <algorithm>
#include <bit>

namespace metaroce::transport {

LocalPorts::LocalPorts(const Provider& provider, double link_gbps)
    : info_(provider.info()),
      reported_(provider.ports()),
      link_gbps_(link_gbps),
      count_(info_.planes.size()),
      all_((1U << count_) - 1) {
  Update();
}

void LocalPorts::Update() {
  status_ = reported_;
  paced_ = false;
  for (size_t i = 0; i < count_; ++i) {
    // Below a megabit, one packet could keep a port busy for longer than a timeout.
    ports_[i].gbps = link_gbps_ > 0 ? std::max(link_gbps_, 1e-3) : status_.mbps[i] / 1e3;
    paced_ = paced_ || ports_[i].gbps > 0;
  }
}

void LocalPorts::SetDrained(size_t port, bool drained) {
  drained_ = drained ? drained_ | PortBit(port) : drained_ & ~PortBit(port);
}

double LocalPorts::Gbps(PortSet ports) const {
  double sum = 0;
  for (; ports != 0; ports &= ports - 1) {
    const double gbps = ports_[std::countr_zero(ports)].gbps;
    if (gbps == 0) return 0;
    sum += gbps;
  }
  return sum;
}

void LocalPorts::OnSent(Time now, size_t port, size_t bytes) {
  Port& state = ports_[port];
  if (state.gbps == 0) return;
  state.spare_ns += 8 * static_cast<double>(bytes + info_.frame_overhead) / state.gbps;
  const Duration whole(static_cast<Duration::rep>(state.spare_ns));
  state.spare_ns -= static_cast<double>(whole.count());
  state.idle_at = std::max(state.idle_at, now) + whole;
  if (state.idle_at - now > info_.transmit_ahead) busy_ |= PortBit(port);
}

void LocalPorts::Advance(Time now) {
  for (PortSet left = busy_; left != 0; left &= left - 1) {
    const int port = std::countr_zero(left);
    if (FreeAt(ports_[port]) <= now) busy_ &= ~PortBit(port);
  }
}

Time LocalPorts::FreeAt(PortSet ports) const {
  Time first = kNever;
  for (PortSet left = ports & busy_; left != 0; left &= left - 1) {
    first = std::min(first, FreeAt(ports_[std::countr_zero(left)]));
  }
  return first;
}

}  // namespace metaroce::transport
