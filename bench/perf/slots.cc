#include "bench/perf/slots.h"

#include <algorithm>
#include <new>

#include "absl/strings/str_cat.h"
#include "base/process/memory.h"
#include "base/status.h"

namespace metaroce::bench {
namespace {

constexpr std::align_val_t kPageAligned{4096};
constexpr size_t kLargeBytes = 16 << 20;

}  // namespace

void Slots::Free::operator()(std::byte* memory) const { operator delete(memory, kPageAligned); }

Slots::Slots(size_t count, size_t size)
    : count_(count),
      size_(size),
      stride_((size + 2 * kGuardBytes - 1) / kGuardBytes * kGuardBytes),
      memory_(static_cast<std::byte*>(operator new(Offset(count), kPageAligned, std::nothrow))) {}

absl::StatusOr<Slots> Slots::Allocate(size_t count, size_t size) {
  Slots slots(count, size);
  if (slots.memory_ == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", slots.Offset(count),
                                                     " bytes; try a smaller --size or --qp"));
  }
  // Linux grants more than it has, and would kill us for filling it.
  if (slots.Offset(count) >= kLargeBytes) {
    METAROCE_RETURN_IF_ERROR(CheckMemory(ReadMemoryRoom().resident, slots.Offset(count),
                                         "a buffer of the test", "try a smaller --size or --qp"));
  }
  std::fill_n(slots.memory_.get(), slots.Offset(count), kGuard);
  return slots;
}

absl::Status Slots::CheckGuards(size_t slot) const {
  const std::byte* start = memory_.get() + Offset(slot);
  const auto written = [](std::byte byte) { return byte != kGuard; };
  const std::byte* stray = std::find_if(start - kGuardBytes, start, written);
  if (stray == start) stray = std::find_if(start + size_, start + stride_, written);
  if (stray == start + stride_) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("a stray write changed the byte at offset ",
                                          stray - start, " of a buffer of ", size_, " bytes"));
}

}  // namespace metaroce::bench
