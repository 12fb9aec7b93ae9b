#ifndef METAROCE_TOOLS_VALIDITY_FLOW_HISTORY_H_
#define METAROCE_TOOLS_VALIDITY_FLOW_HISTORY_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "base/ring.h"
#include "metaroce/time.h"
#include "tools/validity/options.h"
#include "tools/validity/rules.h"
#include "transport/wire/packets.h"

namespace metaroce::validity {

// The packet that was sent with one FSN.
struct Binding {
  wire::Opcode opcode = {};
  uint8_t tag = 0;
  uint16_t posn = 0;
  wire::Msn msn = {};
  uint32_t payload_bytes = 0;
  uint64_t other_headers = 0;  // A digest.
  Time sent_at = {};
  wire::Timestamp timestamp = {};
  bool seen = false;  // False in a gap of an incomplete capture.
  bool refused = false;
  bool original_seen = false;  // Without R.
};

// The latest packets of one flow, against which its retransmissions and acks are judged. A
// packet that refers to an FSN older than these is assumed to be valid.
class FlowHistory {
 public:
  // Called for each FSN when it is first seen to be delivered, or refused.
  using OnOutcome = absl::FunctionRef<void(const Binding&)>;

  explicit FlowHistory(Context& context) : context_(context) {}

  bool WasSent(wire::Fsn fsn) const { return !bindings_.empty() && fsn < next_; }

  // Whether `packet` shows that the FSNs were reused while the capture did not see it, after a wrap
  // or by a new connection between the same QP numbers.
  bool IsOutdatedBy(const wire::DataPacket& packet) const;
  // Whether `ack` was surely sent after the packet at `position`, counted as Totals::packets is.
  bool Follows(const wire::AckPacket& ack, uint64_t position) const;

  // After an HRNR, R and T mean nothing (§8.2).
  Finding OnData(const wire::DataPacket& packet, bool after_hrnr);
  Finding OnAck(const wire::AckPacket& ack, OnOutcome on_outcome);

 private:
  static constexpr size_t kDepth = 4096;

  struct Stamp {
    wire::Timestamp timestamp = {};
    uint64_t position = 0;
  };

  Binding* Slot(wire::Fsn fsn);
  Binding* Find(wire::Fsn fsn);
  void Append(const Binding& binding);
  void AddTimestamp(wire::Timestamp timestamp);
  bool MayHaveSent(wire::Timestamp timestamp) const;
  Finding OnFirst(const Binding& binding, const wire::Meth& meth, bool after_hrnr);
  Finding OnOvertaken(const Binding& binding, wire::Fsn fsn);
  Finding OnRepeat(const Binding& binding, const wire::Meth& meth, bool after_hrnr);
  Finding OnNak(const wire::AckPacket& nak);
  Finding OnSequenceFields(const wire::AckPacket& ack, OnOutcome on_outcome);

  Context& context_;
  Ring<Binding> bindings_;  // Up to the FSN before `next_`.
  Ring<Stamp> timestamps_;
  Time last_data_ = {};
  wire::Fsn next_;
  wire::Fsn una_;
  std::optional<wire::Fsn> cumulative_;
  uint64_t cumulative_position_ = 0;  // Of the first ack to report it.
};

}  // namespace metaroce::validity

#endif  // METAROCE_TOOLS_VALIDITY_FLOW_HISTORY_H_
