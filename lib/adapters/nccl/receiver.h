#ifndef METAROCE_LIB_ADAPTERS_NCCL_RECEIVER_H_
#define METAROCE_LIB_ADAPTERS_NCCL_RECEIVER_H_

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lib/adapters/nccl/connection.h"
#include "lib/adapters/nccl/ll128.h"

namespace metaroce::nccl {

class Receiver : public Connection {
 public:
  struct Buffer {
    void* data = nullptr;
    size_t size = 0;
    int tag = 0;
    const MemoryRegion* region = nullptr;
  };

  // Its queue pair must be connected.
  static absl::StatusOr<std::unique_ptr<Receiver>> Make(Parts parts);
  explicit Receiver(Parts parts)
      : Connection(std::move(parts), kMaxReceives), detours_(MayUseLl128() ? kMaxSends : 0) {}

  absl::StatusOr<MemoryRegion> Register(void* data, size_t size) override;

  // Takes 1 to kMaxGroup buffers. Returns null if too many receives are pending.
  absl::StatusOr<Request*> Receive(std::span<const Buffer> buffers);

 private:
  // Where a message lands if it must then be stored in order.
  struct Detour {
    std::vector<std::byte> bytes;
    std::optional<MemoryRegion> region;
    std::byte* destination = nullptr;
  };

  absl::Status Complete(const Completion& completion) override;
  absl::StatusOr<RemoteBuffer> Landing(const LocalBuffer& buffer, size_t place);

  // One for each place, or none.
  std::vector<Detour> detours_;
};

}  // namespace metaroce::nccl

#endif  // METAROCE_LIB_ADAPTERS_NCCL_RECEIVER_H_
