#include "lib/transfer/plan.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace metaroce::transfer::internal {
namespace {

using Side = uint64_t Block::*;

std::string DescribeBlock(size_t index, const Block& block) {
  return absl::StrCat("block ", index, " (local ", block.local, ", remote ", block.remote,
                      ", size ", block.size, ")");
}

// What the blocks cover on one side, from `base`. In a destination, two may overlap only if they
// bring the same bytes.
absl::StatusOr<Ranges> Cover(const std::vector<Block>& blocks, Side side, uint64_t base,
                             bool destination) {
  std::vector<std::pair<uint64_t, size_t>> starts;
  starts.reserve(blocks.size());
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].size > 0) starts.emplace_back(blocks[i].*side, i);
  }
  if (!std::ranges::is_sorted(starts)) std::ranges::sort(starts);

  Ranges ranges;
  uint64_t end = 0;
  size_t last = 0;  // The block that reaches `end`.
  for (const auto& [start, index] : starts) {
    const Block& block = blocks[index];
    if (destination && start < end &&
        block.remote - block.local != blocks[last].remote - blocks[last].local) {
      return absl::InvalidArgumentError(absl::StrCat(DescribeBlock(last, blocks[last]), " and ",
                                                     DescribeBlock(index, block),
                                                     " overlap in the destination"));
    }
    if (start + block.size > end) {
      end = start + block.size;
      last = index;
    }
    ranges.Append(base + start, block.size);
  }
  return ranges;
}

}  // namespace

void Ranges::Append(uint64_t start, uint64_t size) {
  if (ranges_.empty() || start > ranges_.back().end)
    return ranges_.push_back({start, start + size});
  ranges_.back().end = std::max(ranges_.back().end, start + size);
}

bool Ranges::Overlaps(const Ranges& other) const {
  if (ranges_.size() > other.ranges_.size()) return other.Overlaps(*this);
  return std::ranges::any_of(ranges_, [&](const Range& range) {
    const auto next = std::ranges::upper_bound(other.ranges_, range.start, {}, &Range::end);
    return next != other.ranges_.end() && next->start < range.end;
  });
}

absl::StatusOr<Plan> Plan::Make(Direction direction, const Memory& memory,
                                const std::optional<std::vector<Block>>& blocks) {
  const bool reads = direction == Direction::kRead;
  if (reads && memory.constant()) {
    return absl::InvalidArgumentError("the memory to read into is read-only");
  }
  const uint64_t size = memory.bytes().size();
  const std::vector<Block> whole = {{.size = size}};
  const std::vector<Block>& given = blocks ? *blocks : whole;

  Plan plan;
  plan.direction_ = direction;
  plan.blocks_.reserve(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const Block& block = given[i];
    if (block.local > size || block.size > size - block.local) {
      return absl::OutOfRangeError(absl::StrCat(
          DescribeBlock(i, block), " ends beyond the local memory, which has ", size, " bytes"));
    }
    if (block.size > UINT64_MAX - block.remote) {
      return absl::OutOfRangeError(DescribeBlock(i, block) + " ends beyond any buffer");
    }
    if (block.remote + block.size > plan.farthest_.remote + plan.farthest_.size) {
      plan.farthest_ = block;
      if (blocks) plan.farthest_index_ = i;
    }
    plan.bytes_ += block.size;
    Block* const last = plan.blocks_.empty() ? nullptr : &plan.blocks_.back();
    if (last != nullptr && last->local + last->size == block.local &&
        last->remote + last->size == block.remote) {
      last->size += block.size;
    } else if (block.size > 0) {
      plan.blocks_.push_back(block);
    }
  }
  const auto base = reinterpret_cast<uintptr_t>(memory.bytes().data());
  METAROCE_ASSIGN_OR_RETURN(plan.local_, Cover(given, &Block::local, base, reads));
  METAROCE_ASSIGN_OR_RETURN(plan.remote_, Cover(given, &Block::remote, 0, !reads));
  return plan;
}

absl::Status Plan::CheckRemote(uint64_t size, bool writable) const {
  if (direction_ == Direction::kWrite && !writable) {
    return absl::PermissionDeniedError(
        "the buffer is read-only; the peer must expose it as writable");
  }
  if (farthest_.remote + farthest_.size <= size) return absl::OkStatus();
  return absl::OutOfRangeError(
      farthest_index_ ? absl::StrCat(DescribeBlock(*farthest_index_, farthest_),
                                     " ends beyond the buffer, which has ", size, " bytes")
                      : absl::StrCat("the local memory has ", farthest_.size,
                                     " bytes, and the buffer only ", size));
}

bool Plan::ConflictsWith(const Plan& other, bool same_buffer) const {
  const auto either = [&](Direction one) { return direction_ == one || other.direction_ == one; };
  return (same_buffer && either(Direction::kWrite) && remote_.Overlaps(other.remote_)) ||
         (either(Direction::kRead) && local_.Overlaps(other.local_));
}

}  // namespace metaroce::transfer::internal
