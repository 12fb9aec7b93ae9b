#include "providers/udp/port_plan.h"

#include "base/net/outer_frame.h"

namespace metaroce::udp {
namespace {

constexpr uint32_t kShardsPerAddress = 256;
constexpr uint32_t kOwnPorts = 32;
constexpr uint32_t kFirstOwnPort = kLastUdpPort + 1 - kShardsPerAddress * kOwnPorts;

constexpr uint32_t kRowPorts = 128;
constexpr uint32_t kCommonRows = 48;
constexpr uint32_t kFirstCommonPort = kFirstOwnPort - kCommonRows * kRowPorts;
static_assert(kFirstCommonPort > kFirstSourcePort && kFirstCommonPort % kRowPorts == 0);

}  // namespace

std::vector<uint16_t> PortPlan::Candidates(size_t value) const {
  std::vector<uint16_t> ports;
  ports.reserve(1 + kCommonRows + kOwnPorts);
  const auto add = [&](size_t port) {
    // Another device may come to listen there.
    if (port - udp_port_ >= kShardsPerAddress) ports.push_back(static_cast<uint16_t>(port));
  };
  const uint32_t own = kFirstOwnPort + port_ % kShardsPerAddress * kOwnPorts;
  if (value < kOwnPorts) add(own + value);
  for (uint32_t row = 0; row < kCommonRows; ++row) {
    add(kFirstCommonPort + (port_ + value / kRowPorts + row) % kCommonRows * kRowPorts +
        (own + value) % kRowPorts);
  }
  for (uint32_t i = 0; i < kOwnPorts; ++i) add(own + (value + i) % kOwnPorts);
  return ports;
}

}  // namespace metaroce::udp
