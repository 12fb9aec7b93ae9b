#include "tools/ping/ports.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/net/wait.h"
#include "base/process/errors.h"

namespace metaroce::ping {
namespace {

class JoinedProvider final : public Provider {
 public:
  JoinedProvider(std::vector<std::unique_ptr<Provider>> parts, Epoll epoll)
      : parts_(std::move(parts)),
        epoll_(std::move(epoll)),
        first_(**std::find_if(parts_.begin(), parts_.end(),
                              [](const auto& part) { return part != nullptr; })),
        info_(first_.info()),
        memory_(2 * std::max<size_t>(info_.burst_bytes, 64 << 10)),
        outbox_(memory_) {
    info_.planes.clear();
    for (const auto& part : parts_) {
      info_.planes.push_back(part ? part->info().planes.front() : Endpoint());
      if (part) info_.max_pdu = std::max(info_.max_pdu, part->info().max_pdu);
    }
    GatherPorts();
  }

  const ProviderInfo& info() const override { return info_; }
  const PortStatus& ports() const override { return ports_; }
  Outbox& outbox() override { return outbox_; }
  int fd() const override { return epoll_.fd(); }

  void Send(Time now, std::span<const Datagram> datagrams) override {
    for (size_t plane = 0; plane < parts_.size(); ++plane) {
      outbound_.clear();
      for (const Datagram& datagram : datagrams) {
        if (datagram.route.plane == plane) outbound_.emplace_back(datagram).route.plane = 0;
      }
      if (parts_[plane] && !outbound_.empty()) parts_[plane]->Send(now, outbound_);
    }
  }

  // Only parts with something to do are asked, or the last plane would seem the longest.
  std::span<const Datagram> Receive(Time now) override {
    std::array<epoll_event, kMaxPlanes> events;
    uint32_t ready = std::exchange(busy_, 0);
    for (const epoll_event& event : epoll_.Ready(events)) ready |= 1U << event.data.u32;
    inbound_.clear();
    for (size_t plane = 0; plane < parts_.size(); ++plane) {
      if (!parts_[plane] || ((ready >> plane & 1) == 0 && now < parts_[plane]->deadline()))
        continue;
      const int fd = parts_[plane]->fd();
      for (const Datagram& datagram : parts_[plane]->Receive(now)) {
        inbound_.emplace_back(datagram).route.plane = plane;
        busy_ |= 1U << plane;
      }
      if (parts_[plane]->fd() != fd &&
          epoll_.Add(parts_[plane]->fd(), {.u32 = static_cast<uint32_t>(plane)})) {
        epoll_.Remove(fd);
      }
    }
    GatherPorts();
    return inbound_;
  }

  Time deadline() const override {
    Time earliest = kNever;
    for (const auto& part : parts_) {
      if (part) earliest = std::min(earliest, part->deadline());
    }
    return earliest;
  }

  std::span<const Endpoint> TakeClosedPorts() override {
    closed_.clear();
    for (const auto& part : parts_) {
      if (!part) continue;
      for (const Endpoint& port : part->TakeClosedPorts()) closed_.push_back(port);
    }
    return closed_;
  }

  absl::Status CheckPeer(size_t plane, const Endpoint& peer) const override {
    if (plane < parts_.size() && parts_[plane]) return parts_[plane]->CheckPeer(0, peer);
    return absl::FailedPreconditionError("the plane is not open");
  }

  std::string ExplainSilence(size_t plane, const Endpoint& peer) const override {
    return plane < parts_.size() && parts_[plane] ? parts_[plane]->ExplainSilence(0, peer) : "";
  }

  Endpoint ListenerOf(const Endpoint& source, uint8_t instance) const override {
    return first_.ListenerOf(source, instance);
  }

  std::string Describe(const Endpoint& endpoint) const override {
    return first_.Describe(endpoint);
  }

 private:
  void GatherPorts() {
    ports_.up = 0;
    for (size_t plane = 0; plane < parts_.size(); ++plane) {
      if (!parts_[plane]) continue;
      ports_.up |= (parts_[plane]->ports().up & 1U) << plane;
      ports_.mbps[plane] = parts_[plane]->ports().mbps[0];
    }
  }

  std::vector<std::unique_ptr<Provider>> parts_;
  Epoll epoll_;
  const Provider& first_;
  ProviderInfo info_;
  PortStatus ports_;
  uint32_t busy_ = UINT32_MAX;  // The parts that have not come up empty since their last burst.
  std::vector<std::byte> memory_;
  Outbox outbox_;
  std::vector<Datagram> outbound_;
  std::vector<Datagram> inbound_;
  std::vector<Endpoint> closed_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Provider>> Join(std::vector<std::unique_ptr<Provider>> parts) {
  Epoll epoll;
  if (!epoll.valid()) return ErrnoStatus(errno, "cannot watch the planes");
  for (uint32_t plane = 0; plane < parts.size(); ++plane) {
    if (parts[plane] && !epoll.Add(parts[plane]->fd(), {.u32 = plane})) {
      return ErrnoStatus(errno, "cannot watch a plane");
    }
  }
  return std::make_unique<JoinedProvider>(std::move(parts), std::move(epoll));
}

}  // namespace metaroce::ping
