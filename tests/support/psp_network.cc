#include "tests/support/psp_network.h"

#include <array>
#include <cstring>
#include <optional>

#include "base/net/psp_header.h"

namespace metaroce::test {

crypto::Keys KeysNamed(const std::string& digits) {
  crypto::Keys keys;
  for (const char digit : digits) {
    crypto::MasterKey::Secret secret = {};
    secret.fill(static_cast<std::byte>(0x11 * std::stoi(std::string(1, digit), nullptr, 16)));
    keys.push_back(crypto::MasterKey::FromSecret(secret).value());
  }
  return keys;
}

class PspNetwork::Port final : public Provider {
 public:
  Port(PspNetwork& network, size_t host) : network_(network), host_(host) {
    for (uint8_t plane = 0; plane < kPlanes; ++plane)
      info_.planes.push_back(EndpointOf(host, plane));
  }

  const ProviderInfo& info() const override { return info_; }
  Outbox& outbox() override { return outbox_; }
  void Send(Time /*now*/, std::span<const Datagram> datagrams) override {
    for (const auto& [bytes, route] : datagrams) {
      const PspHeader header = PspHeader::Read(bytes).value_or(PspHeader());
      if (!network_.nonces_.emplace(header.spi, header.iv).second) ++network_.repeated_nonces;
      network_.recorded.push_back(
          {{bytes.begin(), bytes.end()}, host_, route.peer.host[0], route.plane});
      network_.in_flight.push_back(network_.recorded.back());
    }
  }
  std::span<const Datagram> Receive(Time /*now*/) override {
    return {&datagram_, std::exchange(waiting_, 0)};
  }
  absl::Status CheckPeer(size_t /*plane*/, const Endpoint& /*peer*/) const override { return {}; }
  Endpoint ListenerOf(const Endpoint& source, uint8_t /*instance*/) const override {
    return source;
  }
  std::string Describe(const Endpoint& /*endpoint*/) const override { return "peer"; }

  void Put(Packet packet) {
    packet_ = std::move(packet);
    datagram_ = {packet_.bytes, {EndpointOf(packet_.from, packet_.plane), 0, packet_.plane}};
    waiting_ = 1;
  }

 private:
  PspNetwork& network_;
  size_t host_;
  ProviderInfo info_ = {.name = "test", .max_pdu = 512, .burst_bytes = 512};
  std::array<std::byte, 1024> memory_ = {};
  Outbox outbox_{memory_};
  Packet packet_;
  Datagram datagram_;
  size_t waiting_ = 0;
};

Endpoint PspNetwork::EndpointOf(size_t host, uint8_t plane) {
  return {{static_cast<uint8_t>(host), plane}, 2766};
}

void PspNetwork::Start(size_t host, const std::string& keys, uint64_t lifetime) {
  auto port = std::make_unique<Port>(*this, host);
  hosts_[host].port = port.get();
  hosts_[host].provider = WithPsp(std::move(port), KeysNamed(keys), lifetime).value();
}

// A message is its number and the complement of that.
void PspNetwork::Send(size_t from, size_t to, uint64_t message, uint8_t plane) {
  std::array words = {message, ~message};
  const Datagram datagram = {std::as_writable_bytes(std::span(words)),
                             {EndpointOf(to, plane), 0, plane}};
  provider(from).Send(now_, {&datagram, 1});
}

void PspNetwork::Deliver(Packet packet) {
  const size_t host = packet.to;
  if (!hosts_.contains(host)) return;
  hosts_.at(host).port->Put(std::move(packet));
  Poll(host);
}

void PspNetwork::Poll(size_t host) {
  for (const Datagram& datagram : provider(host).Receive(now_)) {
    std::array<uint64_t, 2> words = {};
    if (datagram.bytes.size() == sizeof(words)) {
      std::memcpy(words.data(), datagram.bytes.data(), sizeof(words));
    }
    if (words[0] != ~words[1]) ++damaged;
    arrivals.push_back({words[0], datagram.route.peer.host[0], host});
  }
}

void PspNetwork::DeliverAll() {
  while (!in_flight.empty()) {
    Packet packet = std::move(in_flight.front());
    in_flight.pop_front();
    Deliver(std::move(packet));
  }
}

void PspNetwork::Pass(Duration duration) {
  now_ += duration;
  for (const auto& [number, host] : hosts_) {
    if (host.provider->deadline() <= now_) Poll(number);
  }
}

Counters PspNetwork::CountersOf(size_t host) const {
  Counters counters;
  hosts_.at(host).provider->AddCounters(counters);
  return counters;
}

}  // namespace metaroce::test
