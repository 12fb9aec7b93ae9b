// In network order:
//
//   a handle:    magic (4)  token (8)  count (1)  and for each listener: host (16)  TCP port (2)
//                and then the id of its loopback (4)
//   a request:   token (8)  the serialized Address

#include "lib/adapters/nccl/handle.h"

#include <cstring>

#include "base/big_endian.h"
#include "base/status.h"
#include "lib/adapters/nccl/abi.h"

namespace metaroce::nccl {
namespace {

// "MRN", and the version of all that two plugins say to each other.
constexpr uint32_t kHandleMagic = 0x4d524e01;
static_assert(17 + Handle::kMaxEndpoints * 18 <= kHandleBytes);

}  // namespace

void Handle::Store(void* to) const {
  std::memset(to, 0, kHandleBytes);
  BigEndianWriter out(static_cast<std::byte*>(to));
  out.Put<uint32_t>(kHandleMagic);
  out.Put<uint64_t>(token);
  out.Put<uint8_t>(endpoints.size());
  for (const Endpoint& endpoint : endpoints) {
    out.PutBytes(endpoint.host);
    out.Put<uint16_t>(endpoint.port);
  }
  out.Put<uint32_t>(loopback);
}

absl::StatusOr<Handle> Handle::Load(const void* from) {
  BigEndianReader in(static_cast<const std::byte*>(from));
  const auto magic = in.Get<uint32_t>();
  Handle handle = {.token = in.Get<uint64_t>()};
  handle.endpoints.resize(in.Get<uint8_t>());
  if (magic != kHandleMagic || handle.endpoints.empty() ||
      handle.endpoints.size() > kMaxEndpoints) {
    return absl::InvalidArgumentError(
        "the peer's handle is not ours; load the same release of this plugin on every rank");
  }
  for (Endpoint& endpoint : handle.endpoints) {
    in.GetBytes(endpoint.host);
    endpoint.port = in.Get<uint16_t>();
  }
  handle.loopback = in.Get<uint32_t>();
  return handle;
}

std::string ConnectRequest::Serialize() const {
  std::string bytes(sizeof(token), '\0');
  BigEndianWriter(reinterpret_cast<std::byte*>(bytes.data())).Put<uint64_t>(token);
  return bytes + address.Serialize();
}

absl::StatusOr<ConnectRequest> ConnectRequest::Parse(std::string_view bytes) {
  if (bytes.size() < sizeof(token))
    return absl::InvalidArgumentError("a connection request is cut short");
  ConnectRequest request = {
      .token = BigEndianReader(reinterpret_cast<const std::byte*>(bytes.data())).Get<uint64_t>()};
  METAROCE_ASSIGN_OR_RETURN(request.address, Address::Parse(bytes.substr(sizeof(token))));
  return request;
}

}  // namespace metaroce::nccl
