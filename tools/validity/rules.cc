#include "tools/validity/rules.h"

namespace metaroce::validity {

std::string_view Describe(Rule rule) {
  switch (rule) {
    case Rule::kWholeHeaders:
      return "a packet holds all the headers and padding that it declares (§8.1.5)";
    case Rule::kMcrc:
      return "the mCRC matches the packet (§4.1)";
    case Rule::kOpcode:
      return "the opcode is one of Table 8.1";
    case Rule::kVersion:
      return "the version is zero (§8.1.2)";
    case Rule::kReservedZero:
      return "no reserved bit is set (chapter 8)";
    case Rule::kAlignment:
      return "a packet is whole 4-byte words (chapter 8)";
    case Rule::kUna:
      return "UNA is not beyond the packet's own FSN (§4.9)";
    case Rule::kTimeoutImpliesRetransmission:
      return "T comes only with R (§8.2)";
    case Rule::kPadding:
      return "padding is zero, and no longer than we would send (§8.2)";
    case Rule::kWritePayload:
      return "a write packet without immediate data is not empty (§8.2.3)";
    case Rule::kFixedSize:
      return "a read request, an atomic or its answer has POSN zero and no payload (§8.8.1)";
    case Rule::kFetchAddCompare:
      return "a FetchAdd has nothing to compare (§8.8.1)";
    case Rule::kDesiredRate:
      return "the desired rate is within the link's (§8.2.1)";
    case Rule::kFsnSequence:
      return "a flow uses its FSNs in turn, from zero (§2.5)";
    case Rule::kFsnBinding:
      return "an FSN stands for the same packet until it wraps (§2.5)";
    case Rule::kRetransmissionBit:
      return "R marks exactly the packets whose FSN was sent before (§8.2)";
    case Rule::kRetransmissionTime:
      return "a retransmission has a fresh timestamp (§8.2.2)";
    case Rule::kOneFsnAtATime:
      return "a packet takes a second FSN only after the first was refused (§2.5)";
    case Rule::kSameMessage:
      return "the packets of a message agree on its operation and CSN (§3.4)";
    case Rule::kSameReth:
      return "the packets of a write have one RETH (§8.3)";
    case Rule::kPacketSize:
      return "a packet holds one MTU, and only the last of a message may hold less (§2.3)";
    case Rule::kMessageLength:
      return "a write or read response ends at the length in its RETH (§8.3)";
    case Rule::kLastPacket:
      return "nothing of a send lies beyond a packet that ends it (§8.8.3)";
    case Rule::kImmediateLast:
      return "a write has its immediate in its last packet, and only there (§8.4)";
    case Rule::kResponseMsn:
      return "a response has the MSN of a request of its kind (§2.2)";
    case Rule::kSwappedQps:
      return "an answer goes back between the QPs of what it answers (§8.1.4)";
    case Rule::kAckStatus:
      return "the ack status is one of Table 8.3";
    case Rule::kBackoff:
      return "the RNR backoff is one of Table 8.4";
    case Rule::kVectorPresence:
      return "an ack has the bit vectors that its status calls for (§8.5)";
    case Rule::kVectorsDisjoint:
      return "no FSN is both delivered and refused (§8.5.10)";
    case Rule::kMaxFsn:
      return "Max FSN is the highest FSN that the ack accounts for (§8.5.4)";
    case Rule::kAckOfSent:
      return "an ack covers only FSNs that were sent on its flow (§4.2.3)";
    case Rule::kCumulativeFsn:
      return "a flow's cumulative FSN never goes back (§4.2.3)";
    case Rule::kRefusalStands:
      return "a refused FSN is never acked while its sender still waits on it (§8.5.10)";
    case Rule::kCdmsn:
      return "a tag's CDMSN never goes back, nor beyond what was sent (§8.5.5)";
    case Rule::kEchoTimestamp:
      return "an ack echoes a timestamp that was sent on its flow (§4.5.1)";
    case Rule::kNakFields:
      return "a NAK names the FSN, tag and MSN of a packet that was sent (Table 8.5)";
    case Rule::kFlowCount:
      return "a count of flows is at least 1, and leaves out a flow that it refuses (§8.5.6)";
    case Rule::kCancelTag:
      return "an RNR-Cancel names tag 0, or a tag that the peer has sent on (§8.6)";
    case Rule::kEchoError:
      return "an echo request reports no error, and a response one of Table 8.6";
    case Rule::kEchoRepeats:
      return "an echo response has the ID, flow, tag, time and payload of a request (§8.7.1)";
  }
  return "an unknown rule";
}

std::string Violation::ToString() const {
  std::string text = "broken rule: " + std::string(Describe(rule));
  return detail.empty() ? text : text + "; " + detail;
}

}  // namespace metaroce::validity
