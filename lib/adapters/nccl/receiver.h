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
      : Connection(std::move(parts), kMaxReceives),
        bounce_buffers_(MayUseLl128() ? kMaxSends : 0) {}

  absl::StatusOr<MemoryRegion> Register(void* data, size_t size) override;

  // Takes 1 to kMaxGroup buffers. Returns null if too many receives are pending.
  absl::StatusOr<Request*> Receive(std::span<const Buffer> buffers);

 private:
  // Takes a message that must then be copied to NCCL's buffer in order; see ll128.h.
  struct BounceBuffer {
    std::vector<std::byte> bytes;
    std::optional<MemoryRegion> region;
    std::byte* destination = nullptr;
  };

  absl::Status Complete(const Completion& completion) override;
  // Where the sender is to write: `buffer` itself, or its bounce buffer.
  absl::StatusOr<RemoteBuffer> WriteTarget(const LocalBuffer& buffer, size_t place);

  // One for each Target::place, or none.
  std::vector<BounceBuffer> bounce_buffers_;
};

}  // namespace metaroce::nccl

#endif  // METAROCE_LIB_ADAPTERS_NCCL_RECEIVER_H_
