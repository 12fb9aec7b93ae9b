#include "tools/validity/rules.h"

#include <array>
#include <cstddef>

namespace metaroce::validity {
namespace {

constexpr auto kRules = std::to_array<RuleInfo>({
    {Rule::kWholeHeaders, "whole_headers",
     "a packet holds all the headers and padding that it declares (§8.1.5)"},
    {Rule::kMcrc, "mcrc", "the mCRC matches the packet (§4.1)"},
    {Rule::kOpcode, "opcode", "the opcode is one of Table 8.1"},
    {Rule::kVersion, "version", "the version is zero (§8.1.2)"},
    {Rule::kReservedZero, "reserved_zero", "no reserved bit is set (chapter 8)"},
    {Rule::kAlignment, "alignment", "a packet is whole 4-byte words (chapter 8)"},
    {Rule::kUdpChecksum, "udp_checksum", "the UDP checksum is zero or correct (§4.1)"},
    {Rule::kHopLimit, "hop_limit",
     "the high bit of the IPv6 hop limit marks only retransmissions (§4.6)"},
    {Rule::kUna, "una", "UNA is not beyond the packet's own FSN (§4.9)"},
    {Rule::kTimeoutImpliesRetransmission, "timeout_implies_retransmission",
     "T comes only with R (§8.2)"},
    {Rule::kPadding, "padding", "padding is zero, and no longer than we would send (§8.2)"},
    {Rule::kWritePayload, "write_payload",
     "a write packet without immediate data is not empty (§8.2.3)"},
    {Rule::kFixedSize, "fixed_size",
     "a read request, an atomic or its answer has POSN zero and no payload (§8.8.1)"},
    {Rule::kFetchAddCompare, "fetch_add_compare", "a FetchAdd has nothing to compare (§8.8.1)"},
    {Rule::kDesiredRate, "desired_rate", "the desired rate is within the link's (§8.2.1)"},
    {Rule::kFsnSequence, "fsn_sequence", "a flow uses its FSNs in turn, from zero (§2.5)"},
    {Rule::kFsnBinding, "fsn_binding", "an FSN stands for the same packet until it wraps (§2.5)"},
    {Rule::kRetransmissionBit, "retransmission_bit",
     "R marks exactly the packets whose FSN was sent before (§8.2)"},
    {Rule::kRetransmissionTime, "retransmission_time",
     "a retransmission has a fresh timestamp (§8.2.2)"},
    {Rule::kOneFsnAtATime, "one_fsn_at_a_time",
     "a packet takes a second FSN only after the first was refused (§2.5)"},
    {Rule::kSameMessage, "same_message",
     "the packets of a message agree on its operation and CSN (§3.4)"},
    {Rule::kSameReth, "same_reth", "the packets of a write have one RETH (§8.3)"},
    {Rule::kPacketSize, "packet_size",
     "a packet holds one MTU, and only the last of a message may hold less (§2.3)"},
    {Rule::kMessageLength, "message_length",
     "a write or read response ends at the length in its RETH (§8.3)"},
    {Rule::kLastPacket, "last_packet",
     "nothing of a send lies beyond a packet that ends it (§8.8.3)"},
    {Rule::kImmediateLast, "immediate_last",
     "a write has its immediate in its last packet, and only there (§8.4)"},
    {Rule::kResponseMsn, "response_msn", "a response has the MSN of a request of its kind (§2.2)"},
    {Rule::kSwappedQps, "swapped_qps",
     "an answer goes back between the QPs of what it answers (§8.1.4)"},
    {Rule::kAckStatus, "ack_status", "the ack status is one of Table 8.3"},
    {Rule::kBackoff, "backoff", "the RNR backoff is one of Table 8.4"},
    {Rule::kVectorPresence, "vector_presence",
     "an ack has the bit vectors that its status calls for (§8.5)"},
    {Rule::kVectorsDisjoint, "vectors_disjoint", "no FSN is both delivered and refused (§8.5.10)"},
    {Rule::kMaxFsn, "max_fsn", "Max FSN is the highest FSN that the ack accounts for (§8.5.4)"},
    {Rule::kAckOfSent, "ack_of_sent",
     "an ack covers only FSNs that were sent on its flow (§4.2.3)"},
    {Rule::kCumulativeFsn, "cumulative_fsn", "a flow's cumulative FSN never goes back (§4.2.3)"},
    {Rule::kRefusalStands, "refusal_stands",
     "a refused FSN is never acked while its sender still waits on it (§8.5.10)"},
    {Rule::kCdmsn, "cdmsn", "a tag's CDMSN never goes back, nor beyond what was sent (§8.5.5)"},
    {Rule::kEchoTimestamp, "echo_timestamp",
     "an ack echoes a timestamp that was sent on its flow (§4.5.1)"},
    {Rule::kNakFields, "nak_fields",
     "a NAK names the FSN and tag of a packet that was sent, and the MSN in error (§8.5.5)"},
    {Rule::kFlowCount, "flow_count",
     "a count of flows is at least 1, and leaves out a flow that it refuses (§8.5.6)"},
    {Rule::kCancelTag, "cancel_tag",
     "an RNR-Cancel names tag 0, or a tag that the peer has sent on (§8.6)"},
    {Rule::kEchoError, "echo_error",
     "an echo request reports no error, and a response one of Table 8.6"},
    {Rule::kEchoRepeats, "echo_repeats",
     "an echo response has the ID, flow, tag, time and payload of a request (§8.7.1)"},
});

constexpr bool IsInOrder() {
  for (size_t i = 0; i < kRules.size(); ++i) {
    if (kRules[i].rule != static_cast<Rule>(i)) return false;
  }
  return kRules.back().rule == Rule::kEchoRepeats;
}
static_assert(IsInOrder());

}  // namespace

std::span<const RuleInfo> AllRules() { return kRules; }
std::string_view NameOf(Rule rule) { return kRules[static_cast<size_t>(rule)].name; }
std::string_view Describe(Rule rule) { return kRules[static_cast<size_t>(rule)].text; }

std::string Violation::ToString() const {
  std::string text = "broken rule: " + std::string(Describe(rule));
  return detail.empty() ? text : text + "; " + detail;
}

}  // namespace metaroce::validity
