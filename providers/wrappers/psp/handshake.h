// The two messages by which shards agree on nonces; PSP leaves that to its users. Each is the
// payload of a PSP packet of PspContent::kHandshake, under a nonce of its sender's. In network
// order:
//
//   type (1)  plane (1)  plane count (1)  zero (1)  listening port (4)  shard (8)  number (8)
//   newest key (4)  offer (12)  answered (12)  in use (12)  for each plane: host (16)
//
// A range is its SPI (4) and first IV (8), or zeros for none. A later release may append fields.

#ifndef METAROCE_PROVIDERS_WRAPPERS_PSP_HANDSHAKE_H_
#define METAROCE_PROVIDERS_WRAPPERS_PSP_HANDSHAKE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "metaroce/address.h"
#include "providers/wrappers/psp/nonces.h"

namespace metaroce::psp {

using Host = decltype(Endpoint::host);

struct Handshake {
  enum class Type : uint8_t { kRequest = 1, kGrant };

  Endpoint listener() const { return {hosts[plane], port}; }

  friend bool operator==(const Handshake&, const Handshake&) = default;

  Type type = Type::kRequest;
  // These describe the sender: the plane that it sent on, where it listens there, and a random id
  // that no later shard will have.
  uint8_t plane = 0;
  uint32_t port = 0;
  uint64_t shard = 0;
  // A shard counts its requests from 1, and a grant repeats the request's number.
  uint64_t number = 0;
  uint32_t newest_key = 0;  // The id of the first in its key file.
  // For packets to the sender of this message. A grant has none if `in_use` is still good.
  NonceRange offer = {};
  // In a grant, the request's offer.
  NonceRange answered = {};
  // What the requester sends with at present, if anything. A grant repeats it.
  NonceRange in_use = {};
  std::vector<Host> hosts = {};
};

std::vector<std::byte> Encode(const Handshake& message);
std::optional<Handshake> DecodeHandshake(std::span<const std::byte> bytes);

}  // namespace metaroce::psp

#endif  // METAROCE_PROVIDERS_WRAPPERS_PSP_HANDSHAKE_H_
