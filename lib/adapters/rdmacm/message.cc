#include "lib/adapters/rdmacm/message.h"

#include <infiniband/verbs.h>

#include "base/big_endian.h"

namespace metaroce::cm {
namespace {

constexpr uint32_t kMagic = 0x4d52434d;  // "MRCM"
constexpr uint8_t kVersion = 1;
constexpr uint8_t kMtu8192 = IBV_MTU_4096 + 1;  // §10.5.

// In their order on the wire.
constexpr uint8_t Message::* kByteFields[] = {
    &Message::mtu,         &Message::responder_resources, &Message::initiator_depth,
    &Message::retry_count, &Message::rnr_retry_count,     &Message::ack_timeout,
    &Message::tos};

size_t Length(size_t backups, size_t private_bytes) {
  return Message::kFixedBytes + backups * Message::kBackupBytes + private_bytes;
}

bool DescribesAQueuePair(const Message& message) {
  return message.qp_number <= kMax24Bits && message.psn <= kMax24Bits &&
         message.mtu >= IBV_MTU_256 && message.mtu <= kMtu8192 &&
         message.retry_count <= kMaxRetries && message.rnr_retry_count <= kMaxRetries &&
         message.ack_timeout <= kMaxAckTimeout;
}

}  // namespace

std::vector<std::byte> Encode(const Message& message) {
  std::vector<std::byte> bytes(Length(message.backups.size(), message.private_data.size()));
  BigEndianWriter out(bytes.data());
  out.Put<uint32_t>(kMagic);
  out.Put<uint8_t>(kVersion);
  out.Put<uint8_t>(static_cast<uint8_t>(message.type));
  out.Put<uint8_t>(message.backups.size());
  out.Put<uint8_t>(message.private_data.size());
  out.Put<uint32_t>(message.qp_number);
  out.Put<uint32_t>(message.psn);
  out.PutBytes(message.gid);
  out.Put<uint64_t>(message.token);
  out.Put<uint16_t>(message.reason);
  for (const auto field : kByteFields) out.Put<uint8_t>(message.*field);
  out.Put<uint8_t>(message.flow_control);
  out.Put<uint8_t>(message.srq);
  out.Put<uint8_t>(message.uc);
  for (const SocketAddress& backup : message.backups) {
    out.PutBytes(backup.host);
    out.Put<uint16_t>(backup.port);
  }
  out.PutBytes(message.private_data);
  return bytes;
}

size_t MessageLength(std::span<const std::byte, Message::kPrefixBytes> prefix) {
  BigEndianReader in(prefix.data());
  if (in.Get<uint32_t>() != kMagic || in.Get<uint8_t>() != kVersion) return 0;
  const auto type = static_cast<MessageType>(in.Get<uint8_t>());
  const size_t backups = in.Get<uint8_t>();
  const size_t private_bytes = in.Get<uint8_t>();
  if (type < MessageType::kRequest || type > MessageType::kAnswer) return 0;
  if (backups > kMaxBackups || private_bytes > PrivateDataLimit(type)) return 0;
  if (type == MessageType::kLookup && private_bytes != PrivateDataLimit(type)) return 0;
  return Length(backups, private_bytes);
}

bool Decode(std::span<const std::byte> bytes, Message& message) {
  if (bytes.size() < Message::kPrefixBytes) return false;
  if (bytes.size() != MessageLength(bytes.first<Message::kPrefixBytes>())) return false;
  BigEndianReader in(bytes.data());
  in.Skip(sizeof(kMagic) + sizeof(kVersion));
  message.type = static_cast<MessageType>(in.Get<uint8_t>());
  message.backups.resize(in.Get<uint8_t>());
  message.private_data.resize(in.Get<uint8_t>());
  message.qp_number = in.Get<uint32_t>();
  message.psn = in.Get<uint32_t>();
  in.GetBytes(message.gid);
  message.token = in.Get<uint64_t>();
  message.reason = in.Get<uint16_t>();
  for (const auto field : kByteFields) message.*field = in.Get<uint8_t>();
  message.flow_control = in.Get<uint8_t>() != 0;
  message.srq = in.Get<uint8_t>() != 0;
  message.uc = in.Get<uint8_t>() != 0;
  for (SocketAddress& backup : message.backups) {
    in.GetBytes(backup.host);
    backup.port = in.Get<uint16_t>();
  }
  in.GetBytes(message.private_data);

  // A status of 0 would read as success.
  if (message.type == MessageType::kReject) return message.reason != 0;
  if (message.type == MessageType::kAnswer && message.reason != 0) return true;
  return !IsOffer(message.type) || DescribesAQueuePair(message);
}

}  // namespace metaroce::cm
