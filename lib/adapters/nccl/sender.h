#ifndef METAROCE_LIB_ADAPTERS_NCCL_SENDER_H_
#define METAROCE_LIB_ADAPTERS_NCCL_SENDER_H_

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "lib/adapters/nccl/connection.h"

namespace metaroce::nccl {

class Sender : public Connection {
 public:
  // Its queue pair must be connected.
  static absl::StatusOr<std::unique_ptr<Sender>> Make(Parts parts);
  explicit Sender(Parts parts) : Connection(std::move(parts), kMaxSends) {}

  absl::StatusOr<MemoryRegion> Register(void* data, size_t size) override;

  // Returns null until the oldest receive that is not full has a free buffer with this tag.
  absl::StatusOr<Request*> Send(void* data, size_t size, int tag, const MemoryRegion* region);

 private:
  absl::Status Complete(const Completion& completion) override;
  absl::Status AwaitOffer(size_t slot);

  std::array<OfferBytes, kMaxReceives> inbox_ = {};
  std::optional<MemoryRegion> inbox_region_;
  // The buffers of each offer that are still to be written.
  std::deque<std::vector<Target>> offers_;
};

}  // namespace metaroce::nccl

#endif  // METAROCE_LIB_ADAPTERS_NCCL_SENDER_H_
