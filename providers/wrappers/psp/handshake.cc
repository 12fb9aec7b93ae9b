#include "providers/wrappers/psp/handshake.h"

#include "base/big_endian.h"

namespace metaroce::psp {
namespace {

constexpr size_t kFixedBytes = 64;
// In their order on the wire.
constexpr NonceRange Handshake::* kRanges[] = {&Handshake::offer, &Handshake::answered,
                                               &Handshake::in_use};

}  // namespace

std::vector<std::byte> Encode(const Handshake& message) {
  std::vector<std::byte> bytes(kFixedBytes + message.hosts.size() * sizeof(Host));
  BigEndianWriter out(bytes.data());
  out.Put<uint8_t>(static_cast<uint8_t>(message.type));
  out.Put<uint8_t>(message.plane);
  out.Put<uint8_t>(message.hosts.size());
  out.Put<uint8_t>(0);
  out.Put<uint32_t>(message.port);
  out.Put<uint64_t>(message.shard);
  out.Put<uint64_t>(message.number);
  out.Put<uint32_t>(message.newest_key);
  for (const auto range : kRanges) {
    out.Put<uint32_t>((message.*range).spi);
    out.Put<uint64_t>((message.*range).first_iv);
  }
  for (const Host& host : message.hosts) out.PutBytes(host);
  return bytes;
}

std::optional<Handshake> DecodeHandshake(std::span<const std::byte> bytes) {
  if (bytes.size() < kFixedBytes) return std::nullopt;
  BigEndianReader in(bytes.data());
  Handshake message = {.type = static_cast<Handshake::Type>(in.Get<uint8_t>()),
                       .plane = in.Get<uint8_t>()};
  const size_t planes = in.Get<uint8_t>();
  in.Skip(1);
  message.port = in.Get<uint32_t>();
  message.shard = in.Get<uint64_t>();
  message.number = in.Get<uint64_t>();
  message.newest_key = in.Get<uint32_t>();
  for (const auto range : kRanges) message.*range = {in.Get<uint32_t>(), in.Get<uint64_t>()};
  const bool is_request = message.type == Handshake::Type::kRequest && !message.offer.empty();
  if ((!is_request && message.type != Handshake::Type::kGrant) || message.plane >= planes ||
      planes > kMaxPlanes || bytes.size() < kFixedBytes + planes * sizeof(Host)) {
    return std::nullopt;
  }
  message.hosts.resize(planes);
  for (Host& host : message.hosts) in.GetBytes(host);
  return message;
}

}  // namespace metaroce::psp
