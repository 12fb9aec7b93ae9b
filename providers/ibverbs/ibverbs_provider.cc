#include "providers/ibverbs/ibverbs_provider.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/net/wait.h"
#include "base/process/errors.h"
#include "base/status.h"
#include "providers/ibverbs/buffers.h"
#include "providers/ibverbs/inventory.h"
#include "providers/ibverbs/planes.h"
#include "providers/ibverbs/port.h"
#include "providers/ibverbs/receiver.h"
#include "providers/ibverbs/sender.h"

namespace metaroce {
namespace ibverbs {
namespace {

constexpr size_t kMaxSendingQps = 16;
constexpr size_t kBurstDatagrams = 16;
// For this long after an arrival the CQs are only polled, and raise no events.
constexpr Duration kStayBusy = std::chrono::microseconds(100);
constexpr Duration kLookWhileBusy = std::chrono::milliseconds(1);

// Every plane locks the send buffers of all, so with more planes each gets fewer.
size_t SendBuffersPerPlane(size_t planes) {
  return std::clamp<size_t>(1024 / planes, Slots::kCount, 512);
}

size_t ReceiveDepth(const Config& config, const Port& port) {
  const size_t asked = config.socket_buffer_bytes / config.planes.size() / Receiver::kBufferBytes;
  return std::min<size_t>(std::clamp<size_t>(asked, 256, 16384), port.limits().max_qp_wr);
}

class IbverbsProvider final : public Provider {
 public:
  absl::Status Open(const Config& config, std::span<const PlaneChoice> choices);

  const ProviderInfo& info() const override { return info_; }
  const PortStatus& ports() const override { return status_; }
  Outbox& outbox() override { return *outbox_; }
  void Send(Time now, std::span<const Datagram> datagrams) override;
  std::span<const Datagram> Receive(Time now) override;
  int fd() const override { return epoll_.fd(); }
  absl::Status CheckPeer(size_t plane, const Endpoint& peer) const override;
  // Each datagram names it.
  Endpoint ListenerOf(const Endpoint& source, uint8_t /*instance*/) const override {
    return source;
  }
  std::string Describe(const Endpoint& endpoint) const override {
    return DescribeAddress(endpoint);
  }

  void AddCounters(Counters& counters) const override {
    counters.send_drops += invalid_sends_;
    for (const Plane& plane : planes_) counters.send_drops += plane.sender->drops();
  }

 private:
  struct Plane {
    std::unique_ptr<Port> port = {};
    std::unique_ptr<Receiver> receiver = {};
    std::unique_ptr<Sender> sender = {};
  };
  // What an entry of the epoll set stands for.
  enum Watched : uint32_t { kArrivals = 0x100, kPortEvents = 0x200, kBusyFlag = 0x400 };

  absl::Status OpenPlane(const Config& config, size_t index, size_t share);
  absl::Status Watch(int fd, uint32_t meaning);
  void UpdateStatus(size_t plane);
  bool PollAll();
  void ReadEvents(Time now);
  void SetBusy(bool busy);

  ProviderInfo info_ = {.name = "ibverbs", .max_pdu = kLargestMtu};
  PortStatus status_;
  std::optional<Buffers> send_buffers_;
  Slots slots_;
  std::optional<Outbox> outbox_;
  std::vector<Plane> planes_;
  std::vector<Datagram> received_;
  uint64_t invalid_sends_ = 0;

  Epoll epoll_;
  // Keeps fd() readable while the CQs are not armed.
  Wakeup busy_flag_;
  bool busy_ = false;
  Time last_arrival_ = {};
  Time last_look_ = {};
};

absl::Status IbverbsProvider::Open(const Config& config, std::span<const PlaneChoice> choices) {
  METAROCE_RETURN_IF_ERROR(Watch(busy_flag_.fd(), kBusyFlag));
  for (const PlaneChoice& choice : choices) {
    METAROCE_ASSIGN_OR_RETURN(planes_.emplace_back().port, Port::Open(choice));
    info_.max_pdu = std::min(info_.max_pdu, planes_.back().port->mtu());
    info_.frame_overhead = std::max(info_.frame_overhead, FrameOverhead(choice.source.network));
  }
  info_.entropy_values =
      std::clamp<size_t>(config.source_ports / planes_.size(), 1, kMaxSendingQps);
  info_.burst_datagrams = kBurstDatagrams;
  info_.burst_bytes = kBurstDatagrams * info_.max_pdu;
  info_.receive_capacity_bytes = SIZE_MAX;

  const size_t share = SendBuffersPerPlane(planes_.size());
  send_buffers_.emplace(Slots::kCount + planes_.size() * share, info_.max_pdu);
  if (send_buffers_->all().empty()) return ErrnoStatus(errno, "cannot map send buffers");
  for (size_t i = 0; i < Slots::kCount; ++i) slots_.array()[i] = (*send_buffers_)[i].data();
  outbox_.emplace(slots_.array(), info_.max_pdu);
  received_.reserve(planes_.size() * Receiver::kBurst);
  for (size_t i = 0; i < planes_.size(); ++i) METAROCE_RETURN_IF_ERROR(OpenPlane(config, i, share));
  return absl::OkStatus();
}

absl::Status IbverbsProvider::OpenPlane(const Config& config, size_t index, size_t share) {
  auto& [port, receiver, sender] = planes_[index];
  receiver = std::make_unique<Receiver>(*port, index, ReceiveDepth(config, *port));
  METAROCE_RETURN_IF_ERROR(receiver->Open());
  std::vector<std::byte*> buffers;
  buffers.reserve(share);
  for (size_t i = 0; i < share; ++i) {
    buffers.push_back((*send_buffers_)[Slots::kCount + index * share + i].data());
  }
  sender = std::make_unique<Sender>(*port, receiver->qp_number(), std::move(buffers));
  METAROCE_RETURN_IF_ERROR(sender->Open(send_buffers_->all(), info_.entropy_values));

  info_.planes.push_back({port->host(), receiver->qp_number()});
  // Everything may come on one plane, with acks among it. The engine counts a page for each.
  info_.receive_capacity_bytes =
      std::min(info_.receive_capacity_bytes, receiver->depth() * 3 / 4 * kLargestMtu);
  UpdateStatus(index);
  if (port->mbps() != 0) {
    // What waits for the link may all be on one QP, in buffers that a payload fills by half.
    const size_t waiting = std::max(sender->depth(), 3 * kBurstDatagrams) - 2 * kBurstDatagrams;
    const size_t bits = 8 * waiting * info_.max_pdu / 2;
    info_.transmit_ahead = std::min<Duration>(info_.transmit_ahead,
                                              std::chrono::nanoseconds(1000 * bits / port->mbps()));
  }
  METAROCE_RETURN_IF_ERROR(Watch(receiver->event_fd(), kArrivals | index));
  return Watch(port->event_fd(), kPortEvents | index);
}

absl::Status IbverbsProvider::Watch(int fd, uint32_t meaning) {
  if (epoll_.valid() && fd >= 0 && epoll_.Add(fd, {.u32 = meaning})) return absl::OkStatus();
  return ErrnoStatus(errno, "cannot watch the RDMA devices");
}

void IbverbsProvider::UpdateStatus(size_t plane) {
  const Port& port = *planes_[plane].port;
  status_.up = port.up() ? status_.up | 1U << plane : status_.up & ~(1U << plane);
  status_.mbps[plane] = port.mbps();
}

void IbverbsProvider::Send(Time now, std::span<const Datagram> datagrams) {
  while (!datagrams.empty()) {
    const uint8_t plane = datagrams[0].route.plane;
    // A device may report success for a datagram beyond its MTU, and drop it.
    const auto fits = [&](const Datagram& datagram) {
      return datagram.route.plane == plane && plane < planes_.size() && !datagram.bytes.empty() &&
             datagram.bytes.size() <= info_.max_pdu;
    };
    const size_t run = std::ranges::find_if_not(datagrams, fits) - datagrams.begin();
    if (run == 0) {
      ++invalid_sends_;
    } else {
      planes_[plane].sender->Send(now, datagrams.first(run), slots_);
    }
    datagrams = datagrams.subspan(std::max<size_t>(run, 1));
  }
}

// While datagrams keep coming, this makes one system call a millisecond, for the events of the
// ports.
std::span<const Datagram> IbverbsProvider::Receive(Time now) {
  received_.clear();
  bool arrived = PollAll();
  // A clock that stands still would never end the wait.
  const bool stay_busy = busy_ && now > last_arrival_ && now - last_arrival_ < kStayBusy;
  if (!arrived && !stay_busy) {
    SetBusy(false);
    ReadEvents(now);
    bool armed = false;
    for (Plane& plane : planes_) armed |= plane.receiver->Arm();
    arrived = armed && PollAll();
  } else if (now - last_look_ >= kLookWhileBusy) {
    ReadEvents(now);
  }
  if (arrived) {
    last_arrival_ = now;
    SetBusy(true);
  }
  return received_;
}

bool IbverbsProvider::PollAll() {
  bool arrived = false;
  for (Plane& plane : planes_) arrived |= plane.receiver->Poll(received_);
  return arrived;
}

void IbverbsProvider::ReadEvents(Time now) {
  last_look_ = now;
  std::array<epoll_event, 2 * kMaxPlanes + 1> events;
  for (const epoll_event& event : epoll_.Ready(events)) {
    const uint32_t meaning = event.data.u32;
    const size_t index = meaning & 0xff;
    auto& [port, receiver, sender] = planes_[index];
    if ((meaning & kArrivals) != 0) receiver->ReadEvents();
    if ((meaning & kPortEvents) == 0 || !port->ReadEvents()) continue;
    sender->OnPortChange();
    UpdateStatus(index);
    if (!port->gone()) continue;
    // A removed device's descriptor stays ready for ever.
    epoll_.Remove(receiver->event_fd());
  }
}

void IbverbsProvider::SetBusy(bool busy) {
  if (std::exchange(busy_, busy) == busy) return;
  busy ? busy_flag_.Signal() : busy_flag_.Clear();
}

absl::Status IbverbsProvider::CheckPeer(size_t plane, const Endpoint& peer) const {
  if (plane >= planes_.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("there is no plane ", plane, "; this device has 0 to ", planes_.size() - 1));
  }
  if (peer.port == 0) {
    return absl::InvalidArgumentError(
        "the provider 'ibverbs' cannot find a peer by its host alone; Connect() to its address()");
  }
  const Port& port = *planes_[plane].port;
  if (IsListener(port.source().network, peer)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "plane %d, on %s, is %s and cannot reach %s; choose GIDs of one kind at both ends", plane,
      port.name(), NameOf(port.source().network), DescribeAddress(peer)));
}

}  // namespace
}  // namespace ibverbs

absl::StatusOr<std::unique_ptr<Provider>> OpenIbverbsProvider(const Config& config) {
  METAROCE_ASSIGN_OR_RETURN(const auto devices, ibverbs::ListDevices());
  METAROCE_ASSIGN_OR_RETURN(const auto choices, ibverbs::ChoosePlanes(config.planes, devices));
  auto provider = std::make_unique<ibverbs::IbverbsProvider>();
  METAROCE_RETURN_IF_ERROR(provider->Open(config, choices));
  return provider;
}

}  // namespace metaroce
