#include "transport/wire/datagram.h"

#include "base/big_endian.h"
#include "transport/wire/mtu.h"

namespace metaroce::wire {
namespace {

static_assert(kControlOverheadBytes + kDatagramHeaderBytes <= kMaxOverheadBytes);

constexpr uint8_t kHasImmediate = 1;
constexpr uint8_t kSolicited = 2;
constexpr uint8_t kWantsReceipt = 4;
constexpr uint8_t kGap = 1;

}  // namespace

void EncodeDatagramHeader(const DatagramHeader& header,
                          std::span<std::byte, kDatagramHeaderBytes> out) {
  BigEndianWriter writer(out.data());
  writer.Put<uint32_t>(header.stream);
  writer.Put<uint32_t>(header.sequence);
  writer.Put<uint32_t>(header.q_key);
  writer.Put<uint32_t>(header.immediate.value_or(0));
  writer.Put<uint16_t>(header.length);
  writer.Put<uint8_t>(header.behind);
  writer.Put<uint8_t>((header.immediate ? kHasImmediate : 0) | (header.solicited ? kSolicited : 0) |
                      (header.wants_receipt ? kWantsReceipt : 0));
}

std::array<std::byte, kReceiptBytes> EncodeReceipt(const Receipt& receipt) {
  std::array<std::byte, kReceiptBytes> bytes = {};
  BigEndianWriter writer(bytes.data());
  writer.Put<uint32_t>(receipt.stream);
  writer.Put<uint32_t>(receipt.next);
  writer.Put<uint16_t>(receipt.capacity);
  writer.Put<uint8_t>(receipt.gap ? kGap : 0);
  return bytes;
}

std::optional<DatagramHeader> DecodeDatagramHeader(const ControlPacket& packet) {
  if (packet.control.type != ControlType::kDatagram ||
      packet.payload.size() < kDatagramHeaderBytes) {
    return std::nullopt;
  }
  BigEndianReader reader(packet.payload.data());
  DatagramHeader header;
  header.stream = reader.Get<uint32_t>();
  header.sequence = reader.Get<uint32_t>();
  header.q_key = reader.Get<uint32_t>();
  const auto immediate = reader.Get<uint32_t>();
  header.length = reader.Get<uint16_t>();
  header.behind = reader.Get<uint8_t>();
  const auto flags = reader.Get<uint8_t>();
  if ((flags & kHasImmediate) != 0) header.immediate = immediate;
  header.solicited = (flags & kSolicited) != 0;
  header.wants_receipt = (flags & kWantsReceipt) != 0;
  if (header.length > packet.payload.size() - kDatagramHeaderBytes) return std::nullopt;
  return header;
}

std::optional<Receipt> DecodeReceipt(const ControlPacket& packet) {
  if (packet.control.type != ControlType::kReceipt || packet.payload.size() < kReceiptBytes) {
    return std::nullopt;
  }
  BigEndianReader reader(packet.payload.data());
  return Receipt{reader.Get<uint32_t>(), reader.Get<uint32_t>(), reader.Get<uint16_t>(),
                 (reader.Get<uint8_t>() & kGap) != 0};
}

}  // namespace metaroce::wire
