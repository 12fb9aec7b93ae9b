#include "transport/wire/fragment.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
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

std::vector<ControlPacket> Cut(std::span<const std::byte> pdu, uint32_t number, uint32_t count = 2,
                               BaseHeader base = kWriteBase) {
  std::vector<ControlPacket> fragments(count);
  for (uint32_t i = 0; i < count; ++i) fragments[i] = FragmentOf(pdu, base, number, i, count);
  return fragments;
}

TEST(Fragments, HaveTheDocumentedBytes) {
  const std::vector<std::byte> pdu = RandomWrite(4148);
  std::vector<std::byte> out(2000);
  ASSERT_EQ(FragmentCount(pdu.size(), 1472), 3U);
  ASSERT_EQ(Encode(Cut(pdu, 0x028303, 3)[2], {}, out.data()), 20U + 1384 + 4);
  const std::vector<uint8_t> headers = {0xdf, 0,    0,    3,    0,    0,    0x12, 0x34, 0,    0,
                                        0x56, 0x78, 0x4d, 0x46, 0x10, 0x34, 0x0a, 0x0c, 0x0c, 0x42};
  EXPECT_TRUE(std::ranges::equal(std::span(out).first(20), std::as_bytes(std::span(headers))));
  EXPECT_TRUE(std::ranges::equal(std::span(out).subspan(20, 1384), std::span(pdu).last(1384)));
}

TEST(Fragments, FitAnyPathAndJoinInAnyOrder) {
  Reassembly reassembly;
  Random random(1);
  std::vector<std::byte> out(2 * kMaxMtu);
  for (uint32_t number = 0; number < 300; ++number) {
    const size_t size = number == 0 ? kMaxMtu + kMaxOverheadBytes : 40 + 4 * random.Below(2050);
    const size_t most = kMinMtu + kMaxOverheadBytes + random.Below(1 + 10 * number);
    const std::vector<std::byte> pdu = RandomWrite(size, number);
    std::vector<ControlPacket> fragments = Cut(pdu, number, FragmentCount(size, most));
    const size_t each = Encode(fragments[0], {}, out.data());
    EXPECT_LE(each, most);
    const size_t marked = random.Below(2 * fragments.size());
    std::optional<Reassembly::Whole> whole;
    for (size_t i = 0; i < fragments.size(); ++i) {
      std::swap(fragments[i], fragments[i + random.Below(fragments.size() - i)]);
      EXPECT_EQ(Encode(fragments[i], {}, out.data()), each);
      ASSERT_FALSE(whole);
      if (i > 0) {
        ASSERT_FALSE(reassembly.Add(fragments[0], false)) << "a duplicate";
      }
      whole = reassembly.Add(fragments[i], i == marked);
    }
    ASSERT_TRUE(whole);
    EXPECT_TRUE(std::ranges::equal(whole->pdu, pdu)) << size << " in " << most;
    EXPECT_EQ(whole->marked, marked < fragments.size());
  }
}

TEST(Fragments, JoinOnlyWithThoseOfTheirOwnPdu) {
  const std::vector<std::byte> pdu = RandomWrite(1468);
  const auto fragments = Cut(pdu, 7);
  BaseHeader other_qp = kWriteBase;
  ++other_qp.source_qp;
  ControlPacket cut_short = fragments[1];
  cut_short.payload = cut_short.payload.first(700);
  for (const ControlPacket& stranger :
       {fragments[0], cut_short, Cut(pdu, 7, 2, other_qp)[1], Cut(pdu, 7 + 65536)[1],
        Cut(pdu, 7, 3)[1], FragmentOf(pdu, kWriteBase, 7, 2, 2),
        Cut(std::span(pdu).first(1464), 7)[1]}) {
    Reassembly reassembly;
    EXPECT_FALSE(reassembly.Add(fragments[0], false));
    EXPECT_FALSE(reassembly.Add(stranger, false));
  }
}

TEST(Fragments, CarryOnlyData) {
  std::vector<std::byte> pdu = RandomWrite(400);
  pdu[0] = static_cast<std::byte>(Opcode::kUnreliableControl);
  Reassembly reassembly;
  for (const ControlPacket& fragment : Cut(pdu, 0)) EXPECT_FALSE(reassembly.Add(fragment, false));
}

}  // namespace
}  // namespace metaroce::wire
