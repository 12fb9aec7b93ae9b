#include "transport/wire/hello.h"

#include "base/big_endian.h"

namespace metaroce::wire {
namespace {

constexpr uint8_t kVersion = 2;
constexpr size_t kFixedBytes = 48;
constexpr size_t kHostBytes = 16;
constexpr size_t kMaxPayloadFieldBytes = 4;
constexpr std::array kFlags = {&Hello::connected,    &Hello::gone,
                               &Hello::wants_answer, &Hello::declares_padding,
                               &Hello::holds_writes, &Hello::marks_solicited,
                               &Hello::about_mtu};

}  // namespace

std::vector<std::byte> EncodeHello(const Hello& hello) {
  uint8_t flags = 0;
  for (size_t bit = 0; bit < kFlags.size(); ++bit) flags |= (hello.*kFlags[bit] ? 1 : 0) << bit;

  std::vector<std::byte> bytes(kFixedBytes + kHostBytes * hello.hosts.size() +
                               (hello.max_payload != 0 ? kMaxPayloadFieldBytes : 0));
  BigEndianWriter writer(bytes.data());
  writer.Put<uint8_t>(kVersion);
  writer.Put<uint8_t>(flags);
  writer.Put<uint8_t>(hello.hosts.size());
  writer.Put<uint8_t>(0);
  writer.Put<uint64_t>(hello.device);
  writer.Put<uint64_t>(hello.challenge);
  writer.Put<uint64_t>(hello.response);
  writer.Put<uint32_t>(hello.wire_number);
  writer.Put<uint32_t>(hello.peer_wire_number);
  writer.Put<uint16_t>(hello.expected_msn);
  writer.Put<uint16_t>(hello.expected_csn);
  writer.Put<uint16_t>(hello.mtu);
  writer.Put<uint16_t>(hello.max_responses);
  writer.Put<uint32_t>(hello.receive_capacity);
  for (const auto& host : hello.hosts) {
    for (const uint8_t octet : host) writer.Put<uint8_t>(octet);
  }
  if (hello.max_payload != 0) writer.Put<uint16_t>(hello.max_payload);
  return bytes;
}

std::optional<Hello> DecodeHello(const ControlPacket& packet) {
  if (packet.control.type != ControlType::kHello || packet.payload.size() < kFixedBytes) {
    return std::nullopt;
  }
  BigEndianReader reader(packet.payload.data());
  if (reader.Get<uint8_t>() != kVersion) return std::nullopt;

  Hello hello;
  const auto flags = reader.Get<uint8_t>();
  for (size_t bit = 0; bit < kFlags.size(); ++bit) hello.*kFlags[bit] = (flags >> bit & 1) != 0;
  const size_t planes = reader.Get<uint8_t>();
  if (packet.payload.size() < kFixedBytes + kHostBytes * planes) return std::nullopt;
  reader.Skip(1);
  hello.device = reader.Get<uint64_t>();
  hello.challenge = reader.Get<uint64_t>();
  hello.response = reader.Get<uint64_t>();
  hello.wire_number = reader.Get<uint32_t>();
  hello.peer_wire_number = reader.Get<uint32_t>();
  hello.expected_msn = reader.Get<uint16_t>();
  hello.expected_csn = reader.Get<uint16_t>();
  hello.mtu = reader.Get<uint16_t>();
  hello.max_responses = reader.Get<uint16_t>();
  hello.receive_capacity = reader.Get<uint32_t>();
  hello.hosts.resize(planes);
  for (auto& host : hello.hosts) {
    for (uint8_t& octet : host) octet = reader.Get<uint8_t>();
  }
  if (packet.payload.size() >= kFixedBytes + kHostBytes * planes + kMaxPayloadFieldBytes) {
    hello.max_payload = reader.Get<uint16_t>();
  }
  return hello;
}

}  // namespace metaroce::wire
