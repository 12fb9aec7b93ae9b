#include "lib/adapters/rdmacm/datagrams.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <span>
#include <vector>

#include "base/big_endian.h"
#include "base/crypto/sealed_datagram.h"

namespace metaroce::cm {
namespace {

constexpr uint32_t kKeyIdsMagic = 0x4d524b49;  // "MRKI"
constexpr size_t kKeyIdsDatagramBytes = sizeof(kKeyIdsMagic) + kKeyIdsBytes;
constexpr size_t kSerialBytes = sizeof(Message::serial);
// No message that travels so has backups.
constexpr size_t kLongestDatagram =
    Message::kFixedBytes + kMaxPrivateData + kSerialBytes + crypto::kSealedDatagramOverhead;

int SendBytes(const Socket& socket, const SocketAddress& to, std::span<const std::byte> bytes) {
  RawAddress raw;
  const socklen_t size = ToRawAddress({to.host, to.port}, to.scope, raw);
  return sendto(socket.fd().get(), bytes.data(), bytes.size(), 0, &raw.any, size) < 0 ? errno : 0;
}

int Unpack(const crypto::Keys& keys, std::span<std::byte> bytes, Message& message) {
  if (!crypto::IsSealedDatagram(bytes)) {
    if (!Decode(bytes, message)) return EBADMSG;
    return keys.empty() ? 0 : EKEYREJECTED;
  }
  const std::optional<std::span<std::byte>> text = crypto::OpenDatagram(keys, bytes);
  if (!text) return EKEYREJECTED;
  if (text->size() < kSerialBytes) return EBADMSG;
  message.serial = BigEndianReader(text->last(kSerialBytes).data()).Get<uint64_t>();
  return Decode(text->first(text->size() - kSerialBytes), message) ? 0 : EBADMSG;
}

}  // namespace

int SendDatagram(const Socket& socket, const crypto::Keys& keys, const SocketAddress& to,
                 const Message& message) {
  std::vector<std::byte> bytes = Encode(message);
  if (keys.empty()) return SendBytes(socket, to, bytes);
  bytes.resize(bytes.size() + kSerialBytes);
  BigEndianWriter(&bytes[bytes.size() - kSerialBytes]).Put<uint64_t>(message.serial);
  for (const crypto::MasterKey& key : keys) {
    if (const int error = SendBytes(socket, to, crypto::SealDatagram(key, bytes))) return error;
  }
  return 0;
}

void SendKeyIds(const Socket& socket, const crypto::Keys& keys, const SocketAddress& to) {
  std::array<std::byte, kKeyIdsDatagramBytes> bytes = {};
  BigEndianWriter out(bytes.data());
  out.Put<uint32_t>(kKeyIdsMagic);
  PutKeyIds(crypto::IdsOf(keys), out);
  SendBytes(socket, to, bytes);
}

int ReceiveDatagram(const Socket& socket, const crypto::Keys& keys, Message& message,
                    SocketAddress& from, absl::Status* refusal) {
  std::array<std::byte, kLongestDatagram> bytes = {};
  RawAddress raw = {};
  socklen_t raw_size = sizeof(raw);
  const ssize_t size =
      recvfrom(socket.fd().get(), bytes.data(), bytes.size(), MSG_TRUNC, &raw.any, &raw_size);
  if (size < 0) return errno;
  from = SocketAddress::From(&raw.any).value_or(SocketAddress());
  if (size > std::ssize(bytes)) return EBADMSG;
  BigEndianReader in(bytes.data());
  if (refusal != nullptr && size == kKeyIdsDatagramBytes && in.Get<uint32_t>() == kKeyIdsMagic) {
    *refusal = MatchKeyIds("the server", GetKeyIds(in), crypto::IdsOf(keys));
  }
  return Unpack(keys, std::span(bytes).first(size), message);
}

}  // namespace metaroce::cm
