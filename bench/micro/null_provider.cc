#include "bench/micro/null_pair.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace metaroce::bench {
namespace {

constexpr size_t kBufferBytes = 4096 + 64;
constexpr size_t kBurstDatagrams = 126;
constexpr size_t kBurstBytes = 15 * kBufferBytes;
constexpr size_t kCapacityPackets = 240;
// More than a device sends in one step, so nothing is dropped.
constexpr size_t kMostWaiting = 16 * Outbox::kMaxDatagrams;

struct Wire {
  std::vector<std::byte> memory;
  std::vector<std::byte*> spare;
  std::array<std::vector<Datagram>, 2> waiting;  // For each end.
};

Endpoint EndpointOf(size_t end) { return {{static_cast<uint8_t>(end + 1)}, 1}; }

class NullProvider final : public Provider {
 public:
  NullProvider(std::shared_ptr<Wire> wire, size_t end)
      : wire_(std::move(wire)),
        end_(end),
        info_{.name = "null",
              .planes = {EndpointOf(end)},
              .max_pdu = kBufferBytes,
              .entropy_values = 128,
              .burst_datagrams = kBurstDatagrams,
              .burst_bytes = kBurstBytes,
              .receive_capacity_bytes = kCapacityPackets * 4096} {
    for (std::byte*& slot : slots_) slot = TakeBuffer();
    received_.reserve(kMostWaiting);
  }

  const ProviderInfo& info() const override { return info_; }
  Outbox& outbox() override { return outbox_; }

  // With no wrapper above it, datagram i lies in slot i.
  void Send(Time /*now*/, std::span<const Datagram> datagrams) override {
    std::vector<Datagram>& waiting = wire_->waiting[1 - end_];
    datagrams = datagrams.first(std::min(datagrams.size(), kMostWaiting - waiting.size()));
    for (size_t i = 0; i < datagrams.size(); ++i) {
      waiting.emplace_back(datagrams[i]).route.peer = info_.planes[0];
      slots_[i] = TakeBuffer();
    }
  }

  std::span<const Datagram> Receive(Time /*now*/) override {
    for (const Datagram& datagram : received_) wire_->spare.push_back(datagram.bytes.data());
    received_.clear();
    received_.swap(wire_->waiting[end_]);
    return received_;
  }

  absl::Status CheckPeer(size_t /*plane*/, const Endpoint& /*peer*/) const override {
    return absl::OkStatus();
  }
  Endpoint ListenerOf(const Endpoint& source, uint8_t /*instance*/) const override {
    return source;
  }
  std::string Describe(const Endpoint& endpoint) const override {
    return "null" + std::to_string(endpoint.host[0]);
  }

 private:
  std::byte* TakeBuffer() {
    std::byte* buffer = wire_->spare.back();
    wire_->spare.pop_back();
    return buffer;
  }

  std::shared_ptr<Wire> wire_;
  size_t end_;
  ProviderInfo info_;
  std::array<std::byte*, Outbox::kMaxDatagrams> slots_ = {};
  Outbox outbox_{slots_, kBufferBytes};
  std::vector<Datagram> received_;
};

}  // namespace

std::pair<std::unique_ptr<Provider>, std::unique_ptr<Provider>> OpenNullProviders() {
  // For each end: its outbox, what waits for it, and what it has last received.
  constexpr size_t kBuffers = 2 * (Outbox::kMaxDatagrams + 2 * kMostWaiting);
  auto wire = std::make_shared<Wire>();
  wire->memory.resize(kBuffers * kBufferBytes);
  for (size_t i = 0; i < kBuffers; ++i) wire->spare.push_back(&wire->memory[i * kBufferBytes]);
  for (std::vector<Datagram>& waiting : wire->waiting) waiting.reserve(kMostWaiting);
  return {std::make_unique<NullProvider>(wire, 0), std::make_unique<NullProvider>(wire, 1)};
}

}  // namespace metaroce::bench
