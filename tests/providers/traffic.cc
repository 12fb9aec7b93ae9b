#include "tests/providers/traffic.h"

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "base/random.h"

namespace metaroce::testing {

Bytes Pattern(uint32_t id, size_t size) {
  Random random(id);
  Bytes bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.Next());
  if (size >= sizeof(id)) std::memcpy(bytes.data(), &id, sizeof(id));
  return bytes;
}

uint32_t IdOf(const Packet& packet) {
  uint32_t id = 0;
  if (packet.bytes.size() >= sizeof(id)) std::memcpy(&id, packet.bytes.data(), sizeof(id));
  return id;
}

std::vector<Packet> MakePackets(size_t count, size_t size, const Route& route, uint32_t first_id) {
  std::vector<Packet> packets;
  while (packets.size() < count) packets.push_back({Pattern(first_id++, size), route});
  return packets;
}

std::vector<Bytes> BytesOf(std::span<const Packet> packets) {
  std::vector<Bytes> all;
  for (const Packet& packet : packets) all.push_back(packet.bytes);
  return all;
}

std::vector<uint32_t> IdsOf(std::span<const Packet> packets) {
  std::vector<uint32_t> ids;
  for (const Packet& packet : packets) ids.push_back(IdOf(packet));
  return ids;
}

Route RouteTo(const Provider& receiver, size_t plane, uint16_t entropy, uint8_t traffic_class) {
  return {receiver.info().planes[plane], entropy, static_cast<uint8_t>(plane), traffic_class};
}

void Send(Provider& sender, std::span<const Packet> packets, Time now) {
  Outbox& outbox = sender.outbox();
  const auto flush = [&] {
    sender.Send(now, outbox.datagrams());
    outbox.Clear();
  };
  for (const Packet& packet : packets) {
    if (!outbox.HasRoom(1, packet.bytes.size())) flush();
    std::copy(packet.bytes.begin(), packet.bytes.end(), outbox.next());
    outbox.Commit(packet.bytes.size(), packet.route);
  }
  flush();
}

std::vector<Packet> Drain(Provider& receiver, Time now) {
  std::vector<Packet> packets;
  for (auto burst = receiver.Receive(now); !burst.empty(); burst = receiver.Receive(now)) {
    for (const Datagram& datagram : burst) {
      packets.push_back({Bytes(datagram.bytes.begin(), datagram.bytes.end()), datagram.route});
    }
  }
  return packets;
}

std::vector<Packet> Await(Provider& receiver, size_t count) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  std::vector<Packet> packets;
  while (packets.size() < count && std::chrono::steady_clock::now() < end) {
    pollfd readable = {receiver.fd(), POLLIN, 0};
    if (poll(&readable, 1, 100) != 1) continue;
    for (Packet& packet : Drain(receiver)) packets.push_back(std::move(packet));
  }
  return packets;
}

Counters CountersOf(const Provider& provider) {
  Counters counters;
  provider.AddCounters(counters);
  return counters;
}

}  // namespace metaroce::testing
