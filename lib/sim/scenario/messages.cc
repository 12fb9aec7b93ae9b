#include "lib/sim/scenario/messages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/random.h"

namespace metaroce::scenario {
namespace {

// Messages start at this many offsets in the random buffer, which is short enough to stay in a
// cache.
constexpr size_t kOffsets = size_t{1} << 16;

}  // namespace

void MessagePool::Unmap::operator()(std::byte* memory) const { munmap(memory, size); }

absl::StatusOr<MessagePool> MessagePool::Create(size_t slots, size_t slot_bytes) {
  const size_t size = slots * slot_bytes;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    return absl::ErrnoToStatus(errno, "cannot map the messages; lower the scenario's `memory`");
  }
  madvise(memory, size, MADV_HUGEPAGE);  // Only for speed.
  return MessagePool({static_cast<std::byte*>(memory), Unmap{size}}, slot_bytes);
}

MessagePool::MessagePool(std::unique_ptr<std::byte, Unmap> target, size_t slot_bytes)
    : source_(slot_bytes + kOffsets), target_(std::move(target)), slot_bytes_(slot_bytes) {
  Random random(0);
  for (std::byte& byte : source_) byte = static_cast<std::byte>(random.Next());
}

MessagePool::Message MessagePool::Begin(size_t stream, size_t bytes) {
  if (free_.empty()) {
    free_.push_back(slots_.size());
    slots_.emplace_back();
  }
  const uint32_t index = free_.back();
  free_.pop_back();
  Slot& slot = slots_[index];
  do {
    next_offset_ = (next_offset_ + 1) % kOffsets;
  } while (next_offset_ == slot.source_offset);
  slot = {stream, bytes, next_offset_};
  return {index, slot.source_offset, index * slot_bytes_};
}

absl::Status MessagePool::Finish(uint32_t slot, size_t stream, size_t bytes) {
  if (slot >= slots_.size() || slots_[slot].stream != stream || slots_[slot].bytes != bytes ||
      bytes == 0) {
    return absl::DataLossError(
        absl::StrCat("no message of ", bytes, " bytes is on its way with the immediate ", slot));
  }
  const std::byte* expected = &source_[slots_[slot].source_offset];
  const std::byte* found = target_.get() + slot * slot_bytes_;
  if (std::memcmp(expected, found, bytes) != 0) {
    const std::byte* wrong = std::mismatch(found, found + bytes, expected).first;
    return absl::DataLossError(
        absl::StrCat("byte ", wrong - found, " of a message of ", bytes, " is wrong"));
  }
  slots_[slot].bytes = 0;
  free_.push_back(slot);
  return absl::OkStatus();
}

}  // namespace metaroce::scenario
