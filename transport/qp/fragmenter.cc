#include "transport/qp/fragmenter.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "transport/qp/connection_context.h"
#include "transport/qp/echo.h"
#include "transport/wire/fragment.h"

namespace metaroce::transport {
namespace {

constexpr uint32_t kMostEchoDoublings = 20;
constexpr Duration kLongestEchoInterval = std::chrono::seconds(10);

}  // namespace

bool Fragmenter::OnResend(const wire::DataPacket& packet, uint8_t plane) {
  if (planes_.empty()) {
    planes_.resize(kMaxPlanes);
    suspect_ = kAllPorts;
  }
  const uint16_t flow = packet.base.flow;
  if (flow >= last_resent_.size()) last_resent_.resize(flow + 1);
  const bool again = std::exchange(last_resent_[flow], packet.meth.fsn) == packet.meth.fsn;
  if (!again && !packet.meth.timeout) return false;
  suspect_ |= PortBit(plane);
  narrow_ |= PortBit(plane) & ~proven_;
  return true;
}

void Fragmenter::Send(ConnectionContext& context, const wire::BaseHeader& base,
                      std::span<const std::byte> pdu, const Route& route) {
  for (const wire::ControlPacket& fragment : wire::FragmentsOf(pdu, base, next_number_++)) {
    context.engine.replies.Add(fragment, route);
  }
  ++context.counters.packets_fragmented;
}

void Fragmenter::Probe(ConnectionContext& context, Time now, Duration rtt) {
  Route route = *std::exchange(to_probe_, std::nullopt);
  Probing& probing = planes_[route.plane];
  if (now < probing.next) return;
  if (probing.unanswered > 0) narrow_ |= PortBit(route.plane);
  const uint32_t doublings = std::min(probing.unanswered++, kMostEchoDoublings);
  rtt = std::max<Duration>(rtt, std::chrono::microseconds(1));  // A coarse clock measures 0.
  probing.next = now + std::min(rtt * (2 << doublings), kLongestEchoInterval);
  route.traffic_class &= ~kEcnMask;
  SendEcho(context, now, kFullSizeEcho, 0, route, FullSizePadding(context.config.mtu));
}

bool Fragmenter::HandleEchoResponse(const wire::ControlPacket& echo, uint8_t plane) {
  if (echo.control.response_id != kFullSizeEcho || echo.payload.size() < wire::kMinMtu)
    return false;
  if (planes_.empty()) return true;
  planes_[plane] = {};
  proven_ |= PortBit(plane);
  suspect_ &= ~PortBit(plane);
  narrow_ &= ~PortBit(plane);
  return true;
}

}  // namespace metaroce::transport
