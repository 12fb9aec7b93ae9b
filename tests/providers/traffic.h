// Datagrams that own their bytes, and ways to push them through a provider.

#ifndef METAROCE_TESTS_PROVIDERS_TRAFFIC_H_
#define METAROCE_TESTS_PROVIDERS_TRAFFIC_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "metaroce/counters.h"
#include "metaroce/provider.h"

namespace metaroce::testing {

using Bytes = std::vector<std::byte>;

struct Packet {
  Bytes bytes = {};
  Route route = {};
};

// Bytes that differ from those of any other `id`, and start with it if there is room.
Bytes Pattern(uint32_t id, size_t size);
uint32_t IdOf(const Packet& packet);

// `count` packets of the patterns from `first_id` on.
std::vector<Packet> MakePackets(size_t count, size_t size, const Route& route,
                                uint32_t first_id = 0);
std::vector<Bytes> BytesOf(std::span<const Packet> packets);
std::vector<uint32_t> IdsOf(std::span<const Packet> packets);

Route RouteTo(const Provider& receiver, size_t plane = 0, uint16_t entropy = 0,
              uint8_t traffic_class = 0);

// Builds the packets in the outbox, and sends it whenever it is full.
void Send(Provider& sender, std::span<const Packet> packets, Time now = {});
// What has arrived already.
std::vector<Packet> Drain(Provider& receiver, Time now = {});
// Waits in real time, on the descriptor, for `count` packets. It returns fewer after some seconds.
std::vector<Packet> Await(Provider& receiver, size_t count);

Counters CountersOf(const Provider& provider);

}  // namespace metaroce::testing

#endif  // METAROCE_TESTS_PROVIDERS_TRAFFIC_H_
