#include "transport/wire/datagram.h"

#include <vector>

#include "gmock/gmock.h"
#include "tests/support/hex.h"

namespace metaroce::wire {
namespace {

using test::Hex;
using testing::ElementsAreArray;

ControlPacket Carrying(ControlType type, std::span<const std::byte> data) {
  return {.control = {.type = type}, .payload = data};
}

TEST(DatagramHeader, HasTheseBytesAndIgnoresPadding) {
  const DatagramHeader header = {0x01020304, 0x11121314, 0x21222324, 0x31323334,
                                 2,          0x41,       false,      true};
  const std::vector<std::byte> data =
      Hex("01020304 11121314 21222324 31323334 0002 41 05 abcd 0000");
  std::array<std::byte, kDatagramHeaderBytes> encoded = {};
  EncodeDatagramHeader(header, encoded);
  EXPECT_THAT(encoded, ElementsAreArray(data.data(), kDatagramHeaderBytes));
  for (size_t size = 0; size <= data.size(); ++size) {
    EXPECT_EQ(DecodeDatagramHeader(Carrying(ControlType::kDatagram, std::span(data).first(size))),
              size >= 22 ? std::optional(header) : std::nullopt);
  }
  EXPECT_FALSE(DecodeDatagramHeader(Carrying(ControlType::kReceipt, data)));
}

TEST(Receipt, HasTheseBytes) {
  const Receipt receipt = {0x01020304, 0x11121314, 0x2122, true};
  const std::vector<std::byte> data = Hex("01020304 11121314 2122 01 00");
  EXPECT_THAT(EncodeReceipt(receipt), ElementsAreArray(data));
  EXPECT_EQ(DecodeReceipt(Carrying(ControlType::kReceipt, data)), receipt);
  EXPECT_FALSE(DecodeReceipt(Carrying(ControlType::kReceipt, std::span(data).first(11))));
  EXPECT_FALSE(DecodeReceipt(Carrying(ControlType::kDatagram, data)));
}

}  // namespace
}  // namespace metaroce::wire
