#ifndef METAROCE_TOOLS_VALIDITY_TAG_HISTORY_H_
#define METAROCE_TOOLS_VALIDITY_TAG_HISTORY_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "base/ring.h"
#include "tools/validity/options.h"
#include "tools/validity/rules.h"
#include "transport/wire/opcodes.h"
#include "transport/wire/packets.h"

namespace metaroce::validity {

// The latest requests that one end sent on one tag, and the responses to them.
class TagHistory {
 public:
  explicit TagHistory(Context& context) : context_(context) {}

  bool has_requests() const { return !messages_.empty(); }

  // `mtu` is the QP's. While it is 0, a packet that must be full sets it.
  Finding OnRequest(const wire::DataPacket& packet, bool repeated, uint32_t& mtu);
  Finding OnResponse(const wire::DataPacket& packet, bool repeated, uint32_t& mtu);

  // Follows either of those for a packet with a new FSN. Returns false if its message now holds
  // more FSNs than it can have packets.
  bool Bind(wire::Opcode opcode, wire::Msn msn);
  void OnRefused(wire::Opcode opcode, wire::Msn msn);
  void OnDelivered() { exists_at_peer_ = true; }
  // `follows` is FlowHistory::Follows() for the ack that has this CDMSN.
  Finding OnCdmsn(wire::Msn cdmsn, absl::FunctionRef<bool(uint64_t)> follows);

 private:
  static constexpr size_t kDepth = 8192;

  enum class Kind : uint8_t {
    kUnseen,
    kSend,
    kWrite,
    kWriteImmediate,
    kRead,
    kReadImmediate,
    kAtomic,
    kControl
  };

  // The packets of a request, or of its response.
  struct Packets {
    uint32_t posn_end = 0;  // The highest POSN, plus 1.
    uint32_t bound = 0;     // FSNs given to them and not refused.
  };

  struct Message {
    Kind kind = Kind::kUnseen;
    bool ended = false;    // A send whose last packet is the one at `request.posn_end` - 1.
    bool emptied = false;  // A read whose region has gone.
    wire::Csn csn = {};
    wire::Reth reth = {};
    uint32_t first_bytes = 0;
    Time last_seen = {};
    Packets request = {};
    Packets response = {};
  };

  static Kind KindOf(wire::Opcode opcode);
  static bool TakesReceive(Kind kind);

  Message* Find(wire::Msn msn);
  Packets* FindPackets(wire::Opcode opcode, wire::Msn msn);
  void ExtendTo(wire::Msn msn);
  bool MayBeReused(const Message& message, const Packets& packets, uint32_t posn) const;
  Finding CheckSend(const wire::DataPacket& packet, Message& message, uint32_t& mtu) const;
  Finding CheckExtent(const wire::DataPacket& packet, uint32_t length, uint32_t& mtu) const;

  Context& context_;
  Ring<Message> messages_;  // Up to the MSN before `next_`.
  wire::Msn next_;
  wire::Csn latest_csn_;
  // Whether a request has been sent that `messages_` does not hold.
  bool forgot_ = false;
  // Whether an MSN or a POSN was passed over, as happens where a capture has gaps.
  bool skipped_ = false;
  // Until a packet is delivered, the CDMSN means nothing: the peer may have yet to create the tag
  // (§5.2.2).
  bool exists_at_peer_ = false;
  std::optional<wire::Msn> cdmsn_;
  uint64_t cdmsn_position_ = 0;  // Of the first ack to report it.
  Time cdmsn_time_ = {};         // Of the last.
};

}  // namespace metaroce::validity

#endif  // METAROCE_TOOLS_VALIDITY_TAG_HISTORY_H_
