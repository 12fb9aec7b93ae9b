#ifndef METAROCE_TRANSPORT_QP_STRAY_FILTER_H_
#define METAROCE_TRANSPORT_QP_STRAY_FILTER_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "metaroce/time.h"
#include "transport/wire/opcodes.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// Keeps stale data of an earlier connection out of a new one that has the same QP number. It is
// needed only where there are no wire numbers, as with another implementation. It goes by:
//
// 1. Time. Nothing is taken until what was under way as the QP connected has drained.
// 2. The MSN. Nothing is taken before a packet of a tag's very first message.
// 3. The sender's clock. What is older than that packet is dropped, and comes again if it counts.
class StrayFilter {
 public:
  enum class Action : uint8_t { kTake, kRefuse, kDrop };

  explicit StrayFilter(Time quiet_until) : quiet_until_(quiet_until) {}

  Duration quiet_for(Time now) const { return std::max(quiet_until_, now) - now; }

  // `next` is the MSN that the packet's tag expects next.
  Action Check(Time now, const wire::DataPacket& packet, wire::Msn next) {
    if (now < quiet_until_) return Action::kRefuse;
    const wire::Timestamp sent = packet.meth.timestamp;
    if (first_) {
      const uint32_t older_by = first_->value() - sent.value();
      const bool older = older_by > 0 && older_by < kMostTicks && now < compare_until_;
      return older ? Action::kDrop : Action::kTake;
    }
    // A response carries one of our MSNs, and is checked against our requests later.
    if (IsResponse(packet.base.opcode)) return Action::kTake;
    if (packet.meth.msn != next) return Action::kRefuse;
    first_ = sent;
    compare_until_ = now + kCompareFor;
    return Action::kTake;
  }

 private:
  // A timestamp has about one tick a nanosecond (§8.2.2). Even at 4 GHz, a newer one cannot wrap
  // far enough to look older within kCompareFor.
  static constexpr uint32_t kMostTicks = 1U << 31;
  static constexpr Duration kCompareFor = std::chrono::milliseconds(500);

  Time quiet_until_;
  std::optional<wire::Timestamp> first_;
  Time compare_until_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_STRAY_FILTER_H_
