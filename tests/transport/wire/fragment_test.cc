#include "transport/wire/fragment.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "base/random.h"
#include "transport/wire/codec.h"
#include "transport/wire/mtu.h"

namespace metaroce::wire {
namespace {

constexpr BaseHeader kWriteBase = {Opcode::kWrite, 3, 0x1234, 0x5678};

std::vector<std::byte> RandomWrite(size_t size, uint64_t seed = 1) {
  Random random(seed);
  std::vector<std::byte> pdu(size);
  for (std::byte& byte : pdu) byte = static_cast<std::byte>(random.Next());
  pdu[0] = static_cast<std::byte>(Opcode::kWrite);
  return pdu;
}

TEST(Fragments, HaveTheDocumentedBytes) {
  const std::vector<std::byte> pdu = RandomWrite(1468);
  std::vector<std::byte> out(1000);
  ASSERT_EQ(Encode(FragmentsOf(pdu, kWriteBase, 0x0a0b0c0d)[1], {}, out.data()), 20U + 736 + 4);
  const std::vector<uint8_t> headers = {0xdf, 0,    0,    3,    0,    0,    0x12, 0x34, 0,    0,
                                        0x56, 0x78, 0x4d, 0x46, 0x85, 0xbc, 0x0a, 0x0b, 0x0c, 0x0d};
  EXPECT_TRUE(std::ranges::equal(std::span(out).first(20), std::as_bytes(std::span(headers))));
  EXPECT_TRUE(std::ranges::equal(std::span(out).subspan(20, 736), std::span(pdu).last(736)));
}

TEST(Fragments, FitWhereThePowerOfTwoDoesAndJoinInEitherOrder) {
  Reassembly reassembly;
  std::vector<std::byte> out(kMaxMtu);
  for (uint32_t mtu = kMinMtu; mtu < kMaxMtu; mtu = (mtu + 8) % 256 == 16 ? mtu + 240 : mtu + 8) {
    const std::vector<std::byte> pdu = RandomWrite(mtu + kMaxOverheadBytes - mtu / 8 % 2 * 4, mtu);
    const auto fragments = FragmentsOf(pdu, kWriteBase, mtu);
    const size_t size = Encode(fragments[0], {}, out.data());
    EXPECT_EQ(Encode(fragments[1], {}, out.data()), size);
    EXPECT_LE(size, std::bit_floor(mtu) + kMaxOverheadBytes);
    for (const size_t first : {0, 1}) {
      EXPECT_FALSE(reassembly.Add(fragments[first], /*marked=*/first == 1));
      const auto whole = reassembly.Add(fragments[1 - first], /*marked=*/false);
      ASSERT_TRUE(whole);
      EXPECT_TRUE(std::ranges::equal(whole->pdu, pdu)) << mtu;
      EXPECT_EQ(whole->marked, first == 1);
    }
  }
}

TEST(Fragments, JoinOnlyWithTheOtherHalfOfTheirOwnPdu) {
  const std::vector<std::byte> pdu = RandomWrite(1468);
  const auto fragments = FragmentsOf(pdu, kWriteBase, 7);
  BaseHeader other_qp = kWriteBase;
  ++other_qp.source_qp;
  ControlPacket cut_short = fragments[1];
  cut_short.payload = cut_short.payload.first(700);
  for (const ControlPacket& stranger :
       {fragments[0], cut_short, FragmentsOf(pdu, other_qp, 7)[1],
        FragmentsOf(pdu, kWriteBase, 7 + 65536)[1],
        FragmentsOf(std::span(pdu).first(1464), kWriteBase, 7)[1]}) {
    Reassembly reassembly;
    EXPECT_FALSE(reassembly.Add(fragments[0], false));
    EXPECT_FALSE(reassembly.Add(stranger, false));
  }
}

TEST(Fragments, CarryOnlyData) {
  std::vector<std::byte> pdu = RandomWrite(400);
  pdu[0] = static_cast<std::byte>(Opcode::kUnreliableControl);
  Reassembly reassembly;
  for (const ControlPacket& fragment : FragmentsOf(pdu, kWriteBase, 0)) {
    EXPECT_FALSE(reassembly.Add(fragment, false));
  }
}

}  // namespace
}  // namespace metaroce::wire
