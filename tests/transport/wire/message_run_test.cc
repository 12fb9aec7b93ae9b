#include "transport/wire/message_run.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace metaroce::wire {
namespace {

std::vector<std::byte> EncodedFor(const DataPacket& packet, const Framing& framing) {
  std::vector<std::byte> pdu(1024);
  pdu.resize(Encode(packet, framing, pdu.data()));
  return pdu;
}

void ExpectRunIsAsEncoded(DataPacket packet, const Framing& framing) {
  ASSERT_TRUE(MessageRun::MayLead(packet));
  const std::vector<std::byte> leader = EncodedFor(packet, framing);
  MessageRun writer(packet, leader, framing);
  MessageRun reader(packet, leader, framing);
  const Layout layout = LayoutOf(packet.base.opcode);
  for (uint32_t i = 1; i < 4; ++i) {
    const std::vector<std::byte> payload(packet.payload.size(), static_cast<std::byte>(i));
    ++packet.meth.fsn;
    ++packet.meth.msn;
    if (packet.base.opcode != Opcode::kWrite) ++packet.meth.csn;
    packet.reth.address = uint64_t{i} << 40;
    packet.reth.key = i << 20;
    packet.immediate = i << 24;
    packet.payload = payload;

    std::vector<std::byte> pdu(1024, std::byte{0xff});
    writer.Write({packet.reth.address, packet.reth.key, packet.immediate}, payload.data(),
                 pdu.data());
    pdu.resize(writer.pdu_bytes());
    writer.Finish(pdu);
    ASSERT_EQ(pdu, EncodedFor(packet, framing));

    MessageRun::Fields fields;
    ASSERT_EQ(reader.Read(pdu, fields), pdu.data() + layout.bytes);
    EXPECT_EQ(fields.address, layout.Has(kReth) ? packet.reth.address : 0);
    EXPECT_EQ(fields.key, layout.Has(kReth) ? packet.reth.key : 0);
    EXPECT_EQ(fields.immediate, layout.Has(kImmediate) ? packet.immediate : 0);
  }
}

TEST(MessageRun, WritesAndReadsWhatTheEncoderWouldInEveryFraming) {
  const std::vector<std::byte> payload(512);
  for (const Framing framing : {Framing{true, 0}, Framing{false, 46}, Framing{true, 50}}) {
    for (const Opcode opcode : {Opcode::kSendLast, Opcode::kSendImmediatePresent, Opcode::kWrite,
                                Opcode::kWriteImmediatePresent}) {
      for (const uint32_t size : {0, 1, 8, 255, 256, 301, 512}) {
        for (const bool long_padding : {false, true}) {
          SCOPED_TRACE(testing::Message() << framing.min_bytes << " " << size);
          ExpectRunIsAsEncoded({.base = {opcode, 7, 8, 9},
                                .meth = {.fsn = Fsn(65534), .csn = Csn(65535), .msn = Msn(65533)},
                                .reth = {.length = size},
                                .payload = std::span(payload).first(size),
                                .long_padding = long_padding},
                               framing);
        }
      }
    }
  }
}

}  // namespace
}  // namespace metaroce::wire
