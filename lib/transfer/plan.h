#ifndef METAROCE_LIB_TRANSFER_PLAN_H_
#define METAROCE_LIB_TRANSFER_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/transfer.h"

namespace metaroce::transfer::internal {

enum class Direction : uint8_t { kWrite, kRead };

// A set of addresses or offsets.
class Ranges {
 public:
  // In the order of their starts.
  void Append(uint64_t start, uint64_t size);
  bool Overlaps(const Ranges& other) const;

 private:
  struct Range {
    uint64_t start;
    uint64_t end;
  };

  std::vector<Range> ranges_;  // In order, with gaps between them.
};

// The blocks of a batch, checked against our memory and each other. Those that continue each other
// at both ends are joined, and empty ones are left out.
class Plan {
 public:
  // It moves nothing.
  Plan() = default;
  static absl::StatusOr<Plan> Make(Direction direction, const Memory& memory,
                                   const std::optional<std::vector<Block>>& blocks);

  absl::Status CheckRemote(uint64_t size, bool writable) const;
  // Whether the result would depend on which went first.
  bool ConflictsWith(const Plan& other, bool same_buffer) const;

  Direction direction() const { return direction_; }
  const std::vector<Block>& blocks() const { return blocks_; }
  uint64_t bytes() const { return bytes_; }

 private:
  Direction direction_ = Direction::kWrite;
  std::vector<Block> blocks_;
  uint64_t bytes_ = 0;
  Ranges local_;
  Ranges remote_;
  // The caller's block that ends last in the peer's buffer, and its index if there was a list.
  Block farthest_;
  std::optional<size_t> farthest_index_;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_PLAN_H_
