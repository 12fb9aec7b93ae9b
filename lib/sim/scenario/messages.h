#ifndef METAROCE_LIB_SIM_SCENARIO_MESSAGES_H_
#define METAROCE_LIB_SIM_SCENARIO_MESSAGES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace metaroce::scenario {

// The memory of all messages on their way, for all hosts together.
//
// Each message is a different slice of one random buffer, so nothing needs filling, and stale,
// foreign or misplaced bytes all show. It lands in a slot. The slot freed last is used next, so the
// process touches only as much memory as was ever under way at once.
class MessagePool {
 public:
  struct Message {
    uint32_t slot;
    size_t source_offset;
    size_t target_offset;
  };

  static absl::StatusOr<MessagePool> Create(size_t slots, size_t slot_bytes);

  // For every host to register.
  std::span<const std::byte> source() const { return source_; }
  std::span<std::byte> target() const { return {target_.get(), target_.get_deleter().size}; }

  // A slot must be free.
  Message Begin(size_t stream, size_t bytes);
  // Checks that `slot` holds, whole, the message of that stream and length, and frees it.
  absl::Status Finish(uint32_t slot, size_t stream, size_t bytes);

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* memory) const;
  };

  struct Slot {
    size_t stream = 0;
    size_t bytes = 0;  // 0 while it is free.
    size_t source_offset = 0;
  };

  MessagePool(std::unique_ptr<std::byte, Unmap> target, size_t slot_bytes);

  std::vector<std::byte> source_;
  std::unique_ptr<std::byte, Unmap> target_;
  size_t slot_bytes_;
  size_t next_offset_ = 0;
  std::vector<Slot> slots_;
  std::vector<uint32_t> free_;
};

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_MESSAGES_H_
