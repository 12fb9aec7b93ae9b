#include "lib/adapters/gloo/message.h"

#include "base/big_endian.h"

namespace metaroce::gloo_transport {

std::array<std::byte, kHeaderBytes> Encode(const Header& header) {
  std::array<std::byte, kHeaderBytes> bytes = {};
  BigEndianWriter out(bytes.data());
  out.Put<uint8_t>(static_cast<uint8_t>(header.kind));
  out.Put<uint8_t>(header.bound ? 1 : 0);
  out.Put<uint32_t>(header.id);
  out.Put<uint64_t>(header.slot);
  out.Put<uint64_t>(header.offset);
  out.Put<uint64_t>(header.source.address);
  out.Put<uint64_t>(header.source.size);
  out.Put<uint32_t>(header.source.key);
  out.Put<uint32_t>(header.eager_taken);
  out.Put<uint8_t>(header.shards);
  return bytes;
}

Header Decode(std::span<const std::byte, kHeaderBytes> bytes) {
  BigEndianReader in(bytes.data());
  Header header;
  header.kind = static_cast<Kind>(in.Get<uint8_t>());
  header.bound = in.Get<uint8_t>() != 0;
  header.id = in.Get<uint32_t>();
  header.slot = in.Get<uint64_t>();
  header.offset = in.Get<uint64_t>();
  header.source.address = in.Get<uint64_t>();
  header.source.size = in.Get<uint64_t>();
  header.source.key = in.Get<uint32_t>();
  header.eager_taken = in.Get<uint32_t>();
  header.shards = in.Get<uint8_t>();
  return header;
}

}  // namespace metaroce::gloo_transport
