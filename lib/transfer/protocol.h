// What two endpoints say to each other.
//
// A client gets the server's PublicAddress, over TCP or from the program. It then repeats a
// JoinRequest, as a datagram on every plane, until a JoinAnswer comes. Those two connect a control
// QP, whose tag 0 carries all else that is declared here, and whose tag 1 carries the program's
// messages. So TCP has no part in a connection, and no plane is needed more than another.
//
// A message is kProtocolSignature, its position in Control, and its fields. A number takes 8 bytes
// in network order, and a string or list follows its length.

#ifndef METAROCE_LIB_TRANSFER_PROTOCOL_H_
#define METAROCE_LIB_TRANSFER_PROTOCOL_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/address.h"
#include "metaroce/transfer.h"

namespace metaroce::transfer::internal {

// The last byte is the version.
inline constexpr std::string_view kProtocolSignature = "MRT\x01";

struct AddressQuery {
  auto fields() { return std::tie(); }
};

struct AddressRefusal {
  std::string cause = {};
  auto fields() { return std::tie(cause); }
};

struct PublicAddress {
  std::string name = {};
  uint64_t secret = 0;
  uint64_t datagram_qp = 0;
  // Of a QP that never connects. It tells the planes, and whether the process lives.
  Address device = {};
  uint64_t loopback_id = 0;
  auto fields() { return std::tie(name, secret, datagram_qp, device, loopback_id); }
};

struct JoinRequest {
  uint64_t secret = 0;
  uint64_t nonce = 0;  // The same in each repetition.
  // The answer goes back on this pair of planes.
  uint64_t client_plane = 0;
  uint64_t server_plane = 0;
  uint64_t datagram_qp = 0;
  Address control = {};
  auto fields() {
    return std::tie(secret, nonce, client_plane, server_plane, datagram_qp, control);
  }
};

struct JoinAnswer {
  uint64_t nonce = 0;
  Address control = {};
  auto fields() { return std::tie(nonce, control); }
};

struct JoinRefusal {
  uint64_t nonce = 0;
  std::string cause = {};
  auto fields() { return std::tie(nonce, cause); }
};

// The client's comes first.
struct Hello {
  std::string name = {};
  uint64_t shards = 0;
  auto fields() { return std::tie(name, shards); }
};

// A Found or a Missing answers each, in order.
struct Lookup {
  std::string name = {};
  auto fields() { return std::tie(name); }
};

// It holds until a Forget.
struct Found {
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t key = 0;
  uint64_t writable = 0;
  auto fields() { return std::tie(address, size, key, writable); }
};

struct Missing {
  std::string cause = {};
  auto fields() { return std::tie(cause); }
};

struct Forget {
  std::string name = {};
  uint64_t replaced = 0;
  auto fields() { return std::tie(name, replaced); }
};

struct ListQuery {
  auto fields() { return std::tie(); }
};

struct Listing {
  std::vector<BufferInfo> buffers = {};
  auto fields() { return std::tie(buffers); }
};

// Asks for a QP that serves the sender's writes and reads, in place of any with that index.
struct OpenQp {
  uint64_t index = 0;
  Address address = {};
  auto fields() { return std::tie(index, address); }
};

struct QpOpened {
  uint64_t index = 0;
  Address address = {};
  auto fields() { return std::tie(index, address); }
};

struct Goodbye {
  std::string cause = {};  // Empty if the sender had finished.
  // Their acks may have been lost, and there will be no more.
  uint64_t messages_received = 0;
  auto fields() { return std::tie(cause, messages_received); }
};

using Control = std::variant<AddressQuery, AddressRefusal, PublicAddress, JoinRequest, JoinAnswer,
                             JoinRefusal, Hello, Lookup, Found, Missing, Forget, ListQuery, Listing,
                             OpenQp, QpOpened, Goodbye>;

std::string Encode(Control message);
absl::StatusOr<Control> Decode(std::string_view bytes);

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_PROTOCOL_H_
