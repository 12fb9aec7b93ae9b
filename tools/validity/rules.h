// What a transmitter may put on the wire: §9.2, and the rules of other sections that it refers to.

#ifndef METAROCE_TOOLS_VALIDITY_RULES_H_
#define METAROCE_TOOLS_VALIDITY_RULES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace metaroce::validity {

enum class Rule : uint8_t {
  // Any packet.
  kWholeHeaders,
  kMcrc,
  kOpcode,
  kVersion,
  kReservedZero,
  kAlignment,
  kUdpChecksum,
  kHopLimit,
  // Data.
  kUna,
  kTimeoutImpliesRetransmission,
  kPadding,
  kWritePayload,
  kFixedSize,
  kFetchAddCompare,
  kDesiredRate,
  kFsnSequence,
  kFsnBinding,
  kRetransmissionBit,
  kRetransmissionTime,
  kOneFsnAtATime,
  // Messages.
  kSameMessage,
  kSameReth,
  kPacketSize,
  kMessageLength,
  kLastPacket,
  kImmediateLast,
  kResponseMsn,
  // Acks.
  kSwappedQps,
  kAckStatus,
  kBackoff,
  kVectorPresence,
  kVectorsDisjoint,
  kMaxFsn,
  kAckOfSent,
  kCumulativeFsn,
  kRefusalStands,
  kCdmsn,
  kEchoTimestamp,
  kNakFields,
  kFlowCount,
  // Control.
  kCancelTag,
  kEchoError,
  kEchoRepeats,
};

struct RuleInfo {
  Rule rule;
  std::string_view name;  // For flags and JSON.
  std::string_view text;  // The rule in words, with its section.
};

std::span<const RuleInfo> AllRules();
std::string_view NameOf(Rule rule);
std::string_view Describe(Rule rule);

struct Violation {
  Rule rule = Rule::kWholeHeaders;
  // The values that break it, if the packet's headers do not show them all.
  std::string detail = {};

  std::string ToString() const;
};

// Nothing if the packet is valid.
using Finding = std::optional<Violation>;

}  // namespace metaroce::validity

#endif  // METAROCE_TOOLS_VALIDITY_RULES_H_
