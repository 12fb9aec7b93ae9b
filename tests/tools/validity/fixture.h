#ifndef METAROCE_TESTS_TOOLS_VALIDITY_FIXTURE_H_
#define METAROCE_TESTS_TOOLS_VALIDITY_FIXTURE_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <vector>

#include "gtest/gtest.h"
#include "tools/validity/checker.h"
#include "transport/wire/codec.h"

namespace metaroce::validity {

inline void PrintTo(Rule rule, std::ostream* out) { *out << Describe(rule); }

using Bytes = std::vector<std::byte>;
using Broken = std::optional<Rule>;

inline constexpr Broken kValid = std::nullopt;
inline constexpr uint32_t kMtu = 256;

// Host 0 has QP 10 and makes the requests. Host 1 has QP 11 and answers them.
class CheckerTest : public testing::Test {
 protected:
  static constexpr uint32_t kRequester = 10;
  static constexpr uint32_t kResponder = 11;

  CheckerTest() { Restart({}); }

  void Restart(const Options& options, uint32_t mtu = kMtu) {
    framing_ = options.framing;
    checker_.emplace(options);
    checker_->SetMtu(0, kRequester, mtu);
    checker_->SetMtu(1, kResponder, mtu);
  }

  // Its MSN is 100 and its timestamp 0.
  static wire::DataPacket Request(wire::Opcode opcode, uint16_t fsn, uint16_t posn = 0,
                                  size_t bytes = 0, uint32_t length = 0) {
    static constexpr std::array<std::byte, 4 * kMtu> kPayload = {};
    return {.base = {opcode, 0, kResponder, kRequester},
            .meth = {.fsn = wire::Fsn(fsn), .posn = posn, .msn = wire::Msn(100)},
            .reth = {.length = length},
            .payload = {kPayload.data(), bytes}};
  }

  static wire::DataPacket Response(wire::Opcode opcode, uint16_t fsn, uint16_t posn = 0,
                                   size_t bytes = 0) {
    wire::DataPacket packet = Request(opcode, fsn, posn, bytes);
    packet.base = {opcode, 0, kRequester, kResponder};
    return packet;
  }

  static wire::DataPacket Again(wire::DataPacket packet) {
    packet.meth.retransmission = true;
    return packet;
  }

  static wire::AckPacket Ack(int cumulative, wire::AckStatus status = wire::AckStatus::kInOrder) {
    return {.base = {wire::Opcode::kAck, 0, kRequester, kResponder},
            .cumulative_fsn = wire::Fsn(cumulative),
            .max_fsn = wire::Fsn(cumulative),
            .status = status,
            .cdmsn = wire::Msn(100)};
  }

  // A BRNR of the FSN after `cumulative`.
  static wire::AckPacket Refusal(int cumulative) {
    wire::AckPacket ack = Ack(cumulative, wire::AckStatus::kBrnr);
    ++ack.max_fsn;
    ack.refused.Set(0);
    return ack;
  }

  static wire::RnrCancelPacket Cancel() {
    return {.base = {wire::Opcode::kRnrCancel, 0, kRequester, kResponder}, .flows_available = 1};
  }

  static wire::ControlPacket Ping() {
    return {.base = {wire::Opcode::kUnreliableControl, 0, kResponder, kRequester}};
  }

  static wire::ControlPacket Pong() {
    return {.base = {wire::Opcode::kUnreliableControl, 0, kRequester, kResponder},
            .control = {.type = wire::ControlType::kEchoResponse}};
  }

  template <typename Packet>
  Bytes BytesOf(const Packet& packet) const {
    Bytes bytes(8 * kMtu);
    bytes.resize(wire::Encode(packet, framing_, bytes.data()));
    return bytes;
  }

  Broken ShowBytes(HostId from, const Bytes& bytes) {
    const Finding found = checker_->Check(now_, from, 1 - from, bytes);
    return found ? Broken(found->rule) : kValid;
  }

  template <typename Packet>
  Broken Show(const Packet& packet) {
    return ShowBytes(packet.base.source_qp == kRequester ? 0 : 1, BytesOf(packet));
  }

  // Lets `edit` change the bytes before the mCRC, and then mends that.
  template <typename Packet, typename Edit>
  Broken ShowEdited(const Packet& packet, Edit edit) {
    Bytes bytes = BytesOf(packet);
    bytes.resize(bytes.size() - wire::kMcrcBytes);
    edit(bytes);
    const uint32_t mcrc = wire::Mcrc(bytes);
    for (int shift = 0; shift < 32; shift += 8)
      bytes.push_back(static_cast<std::byte>(mcrc >> shift));
    return ShowBytes(packet.base.source_qp == kRequester ? 0 : 1, bytes);
  }

  template <typename Packet>
  Broken ShowWithBits(const Packet& packet, size_t offset, uint8_t bits) {
    return ShowEdited(packet, [&](Bytes& bytes) { bytes[offset] |= std::byte{bits}; });
  }

  // Sends messages of one packet on flow 0, from FSN 0 and MSN 100.
  void SendMessages(uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) {
      wire::DataPacket packet = Request(wire::Opcode::kSendLast, i);
      packet.meth.una = packet.meth.fsn - std::min(i, 16U);
      packet.meth.msn = packet.meth.msn + i;
      packet.meth.csn = packet.meth.csn + i;
      ASSERT_EQ(Show(packet), kValid) << i;
    }
  }

  std::optional<Checker> checker_;
  wire::Framing framing_;
  Time now_ = {};
};

}  // namespace metaroce::validity

#endif  // METAROCE_TESTS_TOOLS_VALIDITY_FIXTURE_H_
