// The bytes here follow the figures of chapter 8, and their mCRCs come from zlib.

#include "transport/wire/codec.h"

#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/random.h"
#include "gmock/gmock.h"
#include "tests/support/hex.h"

namespace metaroce::wire {
namespace {

using std::chrono::microseconds;
using test::Hex;
using testing::ElementsAreArray;
using Bytes = std::vector<std::byte>;

template <typename Packet>
Bytes Encoded(const Packet& packet, const Framing& framing = {}) {
  Bytes bytes(256, std::byte{0xee});
  bytes.resize(Encode(packet, framing, bytes.data()));
  return bytes;
}

constexpr Framing kBare = {.has_mcrc = false};

BaseHeader Base(Opcode opcode) { return {opcode, 0xabc, 0x01020304, 0x05060708}; }

DataPacket SampleData(Opcode opcode, size_t payload_bytes) {
  static const Bytes kPayload = Hex("deadbeef ff");
  return {Base(opcode),
          {Fsn(0x1112), Fsn(0x1314), 0x21, true, true, false, 0, 0x2324, Csn(0x3132), Msn(0x3334),
           0x41424344, Timestamp(0x51525354)},
          {0x6162636465666768, 0x71727374, 0x81828384},
          0x91929394,
          0xa1a2a3a4,
          {0xb1b2b3b4b5b6b7b8, 0xc1c2c3c4, 0xd1d2d3d4d5d6d7d8, 0xe1e2e3e4e5e6e7e8},
          0xf1f2f3f4f5f6f7f8,
          {static_cast<ControlType>(0x0102), 0x0304, Timestamp(0x05060708)},
          std::span(kPayload).first(payload_bytes)};
}

AckPacket SampleAck(AckStatus status) {
  return {Base(Opcode::kAck), 9,           0x21, Fsn(0x1112), Fsn(0x1314),          status,
          Duration::zero(),   Msn(0x3334), 0xff, 400,         Timestamp(0x51525354)};
}

struct Vector {
  Opcode opcode;
  size_t payload_bytes;
  const char* hex;
};

constexpr Vector kDataVectors[] = {
    {Opcode::kSend, 5,
     "c0000abc 01020304 05060708 11121314 21c32324 31323334 41424344 51525354 deadbeef ff000000 "
     "696eec3d"},
    {Opcode::kSendImmediatePresent, 5,
     "c1000abc 01020304 05060708 11121314 21c32324 31323334 41424344 51525354 91929394 deadbeef "
     "ff000000 83ff79d3"},
    {Opcode::kWriteImmediatePresent, 5,
     "c2000abc 01020304 05060708 11121314 21c32324 31323334 41424344 51525354 61626364 65666768 "
     "71727374 81828384 91929394 deadbeef ff000000 ab4740d4"},
    {Opcode::kSendInvalidate, 5,
     "c3000abc 01020304 05060708 11121314 21c32324 31323334 41424344 51525354 a1a2a3a4 deadbeef "
     "ff000000 b5b0a8fd"},
    {Opcode::kSendLast, 0,
     "c4000abc 01020304 05060708 11121314 21c02324 31323334 41424344 51525354 0344b022"},
    {Opcode::kWrite, 4,
     "c6000abc 01020304 05060708 11121314 21c02324 31323334 41424344 51525354 61626364 65666768 "
     "71727374 81828384 deadbeef 2a48419e"},
    {Opcode::kWriteImmediate, 2,
     "c7000abc 01020304 05060708 11121314 21c22324 31323334 41424344 51525354 61626364 65666768 "
     "71727374 81828384 dead0000 29e133f9"},
    {Opcode::kReadRequest, 0,
     "cc000abc 01020304 05060708 11121314 21c02324 31323334 41424344 51525354 61626364 65666768 "
     "71727374 81828384 15a63c00"},
    {Opcode::kReadRequestImmediatePresent, 0,
     "cd000abc 01020304 05060708 11121314 21c02324 31323334 41424344 51525354 61626364 65666768 "
     "71727374 81828384 91929394 4ab82cd7"},
    {Opcode::kReadResponse, 3,
     "cf000abc 01020304 05060708 11121314 21c12324 31323334 41424344 51525354 deadbe00 957308db"},
    {Opcode::kAtomicAck, 0,
     "d2000abc 01020304 05060708 11121314 21c02324 31323334 41424344 51525354 f1f2f3f4 f5f6f7f8 "
     "b2c2445d"},
    {Opcode::kFetchAdd, 0,
     "d4000abc 01020304 05060708 11121314 21c02324 31323334 41424344 51525354 b1b2b3b4 b5b6b7b8 "
     "c1c2c3c4 d1d2d3d4 d5d6d7d8 e1e2e3e4 e5e6e7e8 dcf06a25"},
    {Opcode::kCompareSwap, 0,
     "d5000abc 01020304 05060708 11121314 21c02324 31323334 41424344 51525354 b1b2b3b4 b5b6b7b8 "
     "c1c2c3c4 d1d2d3d4 d5d6d7d8 e1e2e3e4 e5e6e7e8 537eb9ef"},
    {Opcode::kReliableControl, 4,
     "de000abc 01020304 05060708 11121314 21c02324 31323334 41424344 51525354 01020304 05060708 "
     "deadbeef 5845d477"},
};

TEST(Codec, EncodesEveryDataOpcode) {
  for (const Vector& vector : kDataVectors) {
    const DataPacket packet = SampleData(vector.opcode, vector.payload_bytes);
    EXPECT_EQ(Encoded(packet), Hex(vector.hex)) << vector.hex;
    EXPECT_EQ(EncodedSize(packet, {}), Hex(vector.hex).size());
  }
}

// With the encoder pinned above, whatever decodes and encodes to the same bytes was read right.
TEST(Codec, DecodesEveryDataOpcode) {
  for (const Vector& vector : kDataVectors) {
    const Bytes bytes = Hex(vector.hex);
    const Pdu pdu(bytes, {});
    ASSERT_EQ(pdu.validity(), Validity::kValid) << vector.hex;
    EXPECT_EQ(pdu.AsData().payload.size(), vector.payload_bytes);
    EXPECT_EQ(Encoded(pdu.AsData()), bytes) << vector.hex;
  }
}

TEST(Codec, KeepsTheThreeFlagsApart) {
  DataPacket packet;
  packet.meth.timeout = true;
  const Bytes bytes = Encoded(packet);
  EXPECT_EQ(bytes[17], std::byte{0x20});
  EXPECT_EQ(Pdu(bytes, {}).AsData().meth, packet.meth);
  packet.meth = {.ack_request = true};
  EXPECT_EQ(Encoded(packet)[17], std::byte{0x80});
}

void ExpectAckBytes(const AckPacket& ack, const std::string& hex) {
  const Bytes bytes = Hex(hex);
  EXPECT_EQ(Encoded(ack), bytes);
  EXPECT_EQ(Pdu(bytes, {}).AsAck(), ack);
}

TEST(Codec, CodesAcksWithJustTheVectorsThatTheirStatusCallsFor) {
  ExpectAckBytes(
      SampleAck(AckStatus::kInOrder),
      "d1000abc 01020304 05060708 09211112 13140000 333400ff 00000190 51525354 641652bd");
  ExpectAckBytes(
      SampleAck(AckStatus::kAddressInvalid),
      "d1000abc 01020304 05060708 09211112 13146200 333400ff 00000190 51525354 e05de1d0");

  AckPacket ack = SampleAck(AckStatus::kHrnr);
  ack.backoff = microseconds(640);
  ExpectAckBytes(
      ack, "d1000abc 01020304 05060708 09211112 13142700 333400ff 00000190 51525354 7cc4fb15");

  ack = SampleAck(AckStatus::kOutOfOrder);
  for (const size_t bit : {1, 2, 32, 255}) ack.delivered.Set(bit);
  ExpectAckBytes(ack,
                 "d1000abc 01020304 05060708 09211112 13140100 333400ff 00000190 51525354 00000006 "
                 "00000001 00000000 00000000 00000000 00000000 00000000 80000000 d425107e");

  ack.status = AckStatus::kBrnr;
  ack.backoff = microseconds(163840);
  ack.refused.Set(0);
  ExpectAckBytes(ack,
                 "d1000abc 01020304 05060708 09211112 13144f00 333400ff 00000190 51525354 00000006 "
                 "00000001 00000000 00000000 00000000 00000000 00000000 80000000 00000001 00000000 "
                 "00000000 00000000 00000000 00000000 00000000 00000000 25670aef");
}

TEST(Codec, RoundsABackoffUp) {
  const auto status_byte = [](Duration backoff) {
    return static_cast<int>(Encoded(AckPacket{.status = AckStatus::kBrnr, .backoff = backoff})[18]);
  };
  EXPECT_EQ(status_byte(microseconds(0)), 0x40);
  EXPECT_EQ(status_byte(microseconds(1)), 0x41);
  EXPECT_EQ(status_byte(microseconds(11)), 0x42);
  EXPECT_EQ(status_byte(std::chrono::seconds(9)), 0x4f);
}

AckPacket BareAck(const std::string& status, const std::string& vectors) {
  const Bytes bytes = Hex("d1000000 00000001 00000002 00000000 0003" + status +
                          "00 00000000 00000000 00000000 " + vectors);
  return Pdu(bytes, kBare).AsAck();
}

TEST(Codec, ReadsAbbreviatedVectorsAndIgnoresUncalledForOnes) {
  const std::string full = "00000004" + std::string(56, '0');
  EXPECT_EQ(BareAck("01", "00000006").delivered.Word32(0), 6U);
  EXPECT_FALSE(BareAck("00", full).delivered.any());
  EXPECT_FALSE(BareAck("21", full).delivered.any());
  EXPECT_FALSE(BareAck("41", "00000004").delivered.any()) << "too short to split";
  EXPECT_EQ(BareAck("41", full).delivered.Word32(0), 4U);
  EXPECT_EQ(BareAck("41", full + "00000003").refused.Word32(0), 3U);
}

TEST(Codec, CodesAnRnrCancel) {
  const RnrCancelPacket cancel = {Base(Opcode::kRnrCancel), 8, 0x21, Csn(0x3132), 400};
  const Bytes bytes = Hex("d0000abc 01020304 05060708 08213132 00000190 2ac22161");
  EXPECT_EQ(Encoded(cancel), bytes);
  EXPECT_EQ(Pdu(bytes, {}).AsRnrCancel(), cancel);
}

TEST(Codec, CodesAnEchoAndOtherControlPackets) {
  const Bytes payload = Hex("deadbeef");
  ControlPacket packet = {Base(Opcode::kUnreliableControl),
                          {ControlType::kEchoResponse, 0x1112, Timestamp(0x51525354)},
                          {0x21, EchoError::kFlowUnsupported, 0x0100, 0x000f},
                          payload};
  const Bytes echo =
      Hex("df000abc 01020304 05060708 00011112 51525354 21060100 0000000f deadbeef d291d408");
  EXPECT_EQ(Encoded(packet), echo);
  EXPECT_EQ(Encoded(Pdu(echo, {}).AsControl()), echo);

  packet.control.type = static_cast<ControlType>(0x8000);
  const Bytes other = Hex("df000abc 01020304 05060708 80001112 51525354 deadbeef 91c567e8");
  EXPECT_EQ(Encoded(packet), other);
  EXPECT_THAT(Pdu(other, {}).AsControl().payload, ElementsAreArray(payload));
}

TEST(Codec, PadsToTheLeastEthernetFrameAndSaysSo) {
  const Framing ethernet = {.has_mcrc = false, .min_bytes = 46};
  const Bytes bytes = Encoded(SampleData(Opcode::kSendLast, 0), ethernet);
  EXPECT_EQ(bytes.size(), 46U);
  EXPECT_EQ(Pdu(bytes, ethernet).AsData().meth.padding, 14);
  EXPECT_TRUE(Pdu(bytes, ethernet).AsData().payload.empty());
}

TEST(Codec, McrcHasTheEthernetCheckValue) {
  EXPECT_EQ(Mcrc(Hex("313233343536373839")), 0xcbf43926);
}

TEST(Codec, NoticesEveryFlippedBit) {
  Bytes bytes = Hex(kDataVectors[2].hex);
  for (size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    bytes[bit / 8] ^= static_cast<std::byte>(1 << bit % 8);
    EXPECT_EQ(Pdu(bytes, {}).validity(), Validity::kBadMcrc) << bit;
    bytes[bit / 8] ^= static_cast<std::byte>(1 << bit % 8);
  }
}

TEST(Codec, NamesWhatIsWrongWithAPacket) {
  const auto validity = [](const std::string& hex) { return Pdu(Hex(hex), kBare).validity(); };
  const std::string qps = " 00000001 00000002 ";
  const std::string rest = " 00000000 00000000 00000000";
  EXPECT_EQ(validity("c0ff0000" + qps + "00000000 00100000" + rest), Validity::kValid)
      << "reserved bits";
  EXPECT_EQ(validity("c5000000" + qps), Validity::kValid) << "a reserved opcode draws a NAK";
  EXPECT_EQ(validity("04000000" + qps + "00000000 00000000" + rest), Validity::kWrongTransport);
  EXPECT_EQ(validity("c0001000" + qps + "00000000 00000000" + rest), Validity::kWrongVersion);
  EXPECT_EQ(validity("c6000000" + qps + "00000000 00000000" + rest), Validity::kTooShort);
  EXPECT_EQ(validity("c0000000" + qps + "00000000 00010000" + rest), Validity::kTooShort)
      << "padding";
  EXPECT_EQ(validity("df000000" + qps + "00000000 00000000"), Validity::kTooShort) << "echo";
  EXPECT_EQ(validity("c0000000 00000001"), Validity::kTooShort);
}

TEST(Codec, NeverDecodesAPayloadBeyondTheBytesGiven) {
  Random random(4);
  int payloads = 0;
  for (int round = 0; round < 20000; ++round) {
    Bytes bytes(3 + random.Below(100));
    for (std::byte& b : bytes) b = static_cast<std::byte>(random.Next());
    bytes[0] = static_cast<std::byte>(0xc0 | random.Below(32));
    bytes[2] &= std::byte{0x0f};
    const Pdu pdu(bytes, kBare);
    if (pdu.validity() != Validity::kValid || !pdu.layout().Has(kMeth)) continue;
    const DataPacket packet = pdu.AsData();
    ASSERT_LE(packet.payload.size(), bytes.size());
    ASSERT_EQ(packet.payload.data() + packet.payload.size() + packet.meth.padding,
              bytes.data() + bytes.size());
    ++payloads;
  }
  EXPECT_GT(payloads, 1000);
}

template <typename A, typename B>
constexpr bool kComparable = requires(A a, B b) { a < b; };

TEST(Sequence, ComparesAcrossTheWrapAndOnlyWithinOneSpace) {
  EXPECT_LT(Fsn(65535), Fsn(0));
  EXPECT_EQ(Fsn(2).Since(Fsn(65534)), 4U);
  EXPECT_EQ(Timestamp(0xffffffffU).AgeAt(Time(Duration(0x100000004))), Duration(5));
  static_assert(kComparable<Fsn, Fsn> && !kComparable<Fsn, Msn> && !kComparable<Msn, Csn>);
}

}  // namespace
}  // namespace metaroce::wire
