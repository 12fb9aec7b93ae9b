// The two messages that start a connection. An Address of 16 planes would not fit NCCL's handle, so
// the handle only says where to ask for one.

#ifndef METAROCE_LIB_ADAPTERS_NCCL_HANDLE_H_
#define METAROCE_LIB_ADAPTERS_NCCL_HANDLE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/address.h"

namespace metaroce::nccl {

// NCCL carries it from the listener to the peer.
struct Handle {
  static constexpr size_t kMaxEndpoints = 4;

  // Tells the listeners of a process apart.
  uint64_t token = 0;
  // Where the process listens for TCP. Each is on another plane, so that a job can start while one
  // plane is dead.
  std::vector<Endpoint> endpoints = {};
  uint32_t loopback = 0;  // LoopbackId(), if those are on loopback.

  // Each takes kHandleBytes.
  void Store(void* to) const;
  static absl::StatusOr<Handle> Load(const void* from);
};

// The peer sends it to one of those, and gets an Address back.
struct ConnectRequest {
  uint64_t token = 0;
  Address address = {};

  std::string Serialize() const;
  static absl::StatusOr<ConnectRequest> Parse(std::string_view bytes);
};

}  // namespace metaroce::nccl

#endif  // METAROCE_LIB_ADAPTERS_NCCL_HANDLE_H_
