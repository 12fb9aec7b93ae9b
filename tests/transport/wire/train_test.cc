#include "transport/wire/train.h"

#include <gtest/gtest.h>

#include <vector>

namespace metaroce::wire {
namespace {

TEST(WireTrain, WritesAndReadsTheBytesThatTheEncoderMakes) {
  constexpr size_t kMtu = 512;
  std::vector<std::byte> data(5 * kMtu);
  for (size_t i = 0; i < data.size(); ++i) data[i] = static_cast<std::byte>(i % 251);
  for (const Framing framing : {Framing{}, Framing{.has_mcrc = false, .min_bytes = 46}}) {
    for (const Opcode opcode : {Opcode::kSend, Opcode::kWrite, Opcode::kReadResponse}) {
      const auto encoded = [&](uint16_t index) {
        const DataPacket packet = {.base = {opcode, 3, 0x10203, 0x40506},
                                   .meth = {.fsn = Fsn(65534) + index,
                                            .ack_request = index % 3 == 0,
                                            .posn = static_cast<uint16_t>(254 + index)},
                                   .reth = {0x1122334455667788, 9, 1 << 20},
                                   .payload = std::span(data).subspan(index * kMtu, kMtu)};
        std::vector<std::byte> bytes(EncodedSize(packet, framing));
        Encode(packet, framing, bytes.data());
        return bytes;
      };
      Train writer(encoded(0), framing);
      Train reader(encoded(0), framing);
      for (uint16_t index = 1; index < 5; ++index) {
        std::vector<std::byte> bytes(writer.pdu_bytes());
        writer.Write(&data[index * kMtu], index % 3 == 0, bytes.data());
        EXPECT_TRUE(bytes == encoded(index)) << index;
        EXPECT_EQ(reader.Read(bytes), &bytes[LayoutOf(opcode).bytes]);
      }
      EXPECT_EQ(reader.Read(encoded(4)), nullptr);
    }
  }
}

}  // namespace
}  // namespace metaroce::wire
