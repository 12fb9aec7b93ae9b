#include "providers/sim/address.h"

#include <cstdint>

#include "base/big_endian.h"

namespace metaroce::sim {
namespace {

constexpr uint16_t kUniqueLocalPrefix = 0xfd00;

}  // namespace

Endpoint ToEndpoint(const SimOptions& options, Port port, uint8_t instance) {
  Endpoint endpoint = {.port = uint32_t{kDefaultPort} + instance};
  BigEndianWriter writer(reinterpret_cast<std::byte*>(endpoint.host.data()));
  writer.Put<uint16_t>(kUniqueLocalPrefix);
  writer.Put<uint16_t>(static_cast<uint16_t>(LeafOf(options, port.host)));
  writer.Put<uint16_t>(static_cast<uint16_t>(port.plane));
  writer.Put<uint16_t>(0);
  writer.Put<uint64_t>(port.host);
  return endpoint;
}

std::optional<Port> ToPort(const SimOptions& options, const Endpoint& endpoint) {
  BigEndianReader reader(reinterpret_cast<const std::byte*>(endpoint.host.data()));
  Port port;
  reader.Get<uint32_t>();
  port.plane = reader.Get<uint32_t>() >> 16;
  port.host = reader.Get<uint64_t>();
  if (port.plane >= options.planes || ToEndpoint(options, port, InstanceAt(endpoint)) != endpoint) {
    return std::nullopt;
  }
  return port;
}

}  // namespace metaroce::sim
