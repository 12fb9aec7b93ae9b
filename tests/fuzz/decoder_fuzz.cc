// Any bytes, as a PDU with and without an mCRC. What decodes must encode, and decode to the same.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tests/fuzz/seal.h"
#include "tests/fuzz/target.h"
#include "transport/wire/codec.h"

namespace metaroce::fuzz {
namespace {

using Bytes = std::span<const std::byte>;

bool StartsWith(Bytes whole, Bytes start) {
  return whole.size() >= start.size() && std::equal(start.begin(), start.end(), whole.begin());
}

bool Within(Bytes part, Bytes whole) {
  return part.data() >= whole.data() && part.size() <= whole.size() &&
         part.data() + part.size() <= whole.data() + whole.size();
}

// The encoder chooses its own padding.
bool Same(wire::DataPacket a, const wire::DataPacket& b) {
  a.meth.padding = b.meth.padding;
  return a.base == b.base && a.meth == b.meth && a.reth == b.reth && a.immediate == b.immediate &&
         a.invalidate_key == b.invalidate_key && a.atomic == b.atomic &&
         a.original_data == b.original_data && a.control == b.control &&
         a.payload.size() == b.payload.size() && StartsWith(b.payload, a.payload);
}

// With no Padding field, the padding comes back as zeros behind the payload.
bool Same(const wire::ControlPacket& a, const wire::ControlPacket& b) {
  return a.base == b.base && a.control == b.control && a.echo == b.echo &&
         StartsWith(b.payload, a.payload) &&
         std::all_of(b.payload.begin() + a.payload.size(), b.payload.end(),
                     [](std::byte byte) { return byte == std::byte{0}; });
}

template <typename Packet>
bool Same(const Packet& a, const Packet& b) {
  return a == b;
}

template <typename Packet>
void CheckRoundTrip(Bytes bytes, const wire::Framing& framing, Packet (wire::Pdu::*as)() const) {
  const wire::Pdu pdu(bytes, framing);
  const Packet packet = (pdu.*as)();
  if constexpr (requires { packet.payload; }) FUZZ_CHECK(Within(packet.payload, bytes));

  std::vector<std::byte> room(bytes.size() + wire::kMaxAckBytes);
  const size_t size = wire::Encode(packet, framing, room.data());
  FUZZ_CHECK(size <= room.size() && size >= framing.min_bytes);
  if constexpr (requires { packet.meth; }) FUZZ_CHECK(size == wire::EncodedSize(packet, framing));

  const std::vector<std::byte> encoded(room.begin(), room.begin() + size);
  const wire::Pdu again(encoded, framing);
  FUZZ_CHECK(again.validity() == wire::Validity::kValid);
  FUZZ_CHECK(Same(packet, (again.*as)()));
}

wire::Validity Decode(Bytes given, const wire::Framing& framing) {
  // An allocation of the exact size lets AddressSanitizer see a read past the end.
  const std::vector<std::byte> bytes(given.begin(), given.end());
  const wire::Pdu pdu(bytes, framing);
  if (pdu.validity() != wire::Validity::kValid) return pdu.validity();
  if (pdu.layout().Has(wire::kMeth)) {
    CheckRoundTrip(bytes, framing, &wire::Pdu::AsData);
  } else if (pdu.layout().Has(wire::kSaeth)) {
    CheckRoundTrip(bytes, framing, &wire::Pdu::AsAck);
  } else if (pdu.layout().Has(wire::kRnrCancel)) {
    CheckRoundTrip(bytes, framing, &wire::Pdu::AsRnrCancel);
  } else if (pdu.layout().Has(wire::kControl)) {
    CheckRoundTrip(bytes, framing, &wire::Pdu::AsControl);
  }
  return pdu.validity();
}

void DecodeEachWay(const std::vector<std::byte>& bytes) {
  Decode(bytes, {.has_mcrc = true});
  const wire::Validity bare = Decode(bytes, {.has_mcrc = false});
  FUZZ_CHECK(Decode(bytes, {false, wire::MostMinBytes(false)}) == bare);

  std::vector<std::byte> sealed = Sealed(bytes);
  FUZZ_CHECK(Decode(sealed, {.has_mcrc = true}) == bare);
  FUZZ_CHECK(Decode(sealed, {true, wire::MostMinBytes(true)}) == bare);
  sealed[sealed.size() / 2] ^= std::byte{1};
  FUZZ_CHECK(Decode(sealed, {.has_mcrc = true}) != wire::Validity::kValid);
}

}  // namespace
}  // namespace metaroce::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto given = std::as_bytes(std::span(data, size));
  std::vector<std::byte> bytes(given.begin(), given.end());
  metaroce::fuzz::DecodeEachWay(bytes);
  if (size < 3) return 0;

  // Again with our transport type and version, so that inputs made without guidance decode too.
  bytes[0] = (bytes[0] & std::byte{0x1f}) | std::byte{0xc0};
  bytes[2] &= std::byte{0x0f};
  metaroce::fuzz::DecodeEachWay(bytes);
  return 0;
}
