#include "transport/path/local_ports.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"

namespace metaroce::transport {

LocalPorts::LocalPorts(const Provider& provider, double link_gbps, LinkQueues& queues, size_t shard)
    : info_(provider.info()),
      reported_(provider.ports()),
      queues_(queues),
      shard_(shard),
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

absl::Status LocalPorts::CheckDrain(size_t plane, bool drained) const {
  if (plane >= count()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("there is no plane %d; this device has 0 to %d", plane, count() - 1));
  }
  if (drained && (ready() & ~PortBit(plane)) == 0) {
    return absl::FailedPreconditionError(
        absl::StrFormat("plane %d cannot be drained, since no other is in service", plane));
  }
  return absl::OkStatus();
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

void LocalPorts::OnSent(Time now, size_t port, size_t bytes, size_t packets) {
  Port& state = ports_[port];
  if (state.gbps == 0) return;
  state.spare_ns += 8 * static_cast<double>(bytes + packets * info_.frame_overhead) / state.gbps;
  const Duration whole(static_cast<Duration::rep>(state.spare_ns));
  state.spare_ns -= static_cast<double>(whole.count());
  LinkQueue& queue = queues_[port];
  const Time idle_at = queue.Add(now, whole);
  state.added += whole;
  // A port is free again when its queue is half empty, so that one call adds several bursts.
  const Duration refill = info_.transmit_ahead / 2;
  if ((busy_ & PortBit(port)) == 0) {
    if (idle_at - now <= info_.transmit_ahead) return;
    if (state.added * (1 + queue.Competitors(shard_, now)) < refill) return;
    busy_ |= PortBit(port);
    queue.SetFilledUntil(shard_, idle_at);
    state.free_at = idle_at - refill;
  } else {
    // Acks and retransmissions do not wait for a port.
    state.free_at += whole;
  }
  state.added = Duration::zero();
}

// Other shards write the link's queue too, so it is told once for each run of packets.
void LocalPorts::OnSent(Time now, std::span<const Datagram> datagrams) {
  for (size_t end = 0; end < datagrams.size();) {
    const size_t first = end;
    const uint8_t plane = datagrams[first].route.plane;
    size_t bytes = 0;
    for (; end < datagrams.size() && datagrams[end].route.plane == plane; ++end) {
      bytes += datagrams[end].bytes.size();
    }
    OnSent(now, plane, bytes, end - first);
  }
}

void LocalPorts::Advance(Time now) {
  for (PortSet left = busy_; left != 0; left &= left - 1) {
    const int port = std::countr_zero(left);
    if (ports_[port].free_at <= now) busy_ &= ~PortBit(port);
  }
}

Time LocalPorts::FreeAt(PortSet ports) const {
  Time first = kNever;
  for (PortSet left = ports & busy_; left != 0; left &= left - 1) {
    first = std::min(first, ports_[std::countr_zero(left)].free_at);
  }
  return first;
}

}  // namespace metaroce::transport
