#ifndef METAROCE_BENCH_PERF_SLOTS_H_
#define METAROCE_BENCH_PERF_SLOTS_H_

#include <cstddef>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace metaroce::bench {

// Equal buffers in one allocation, with guard bytes before, between and behind them.
class Slots {
 public:
  // What the guards hold, and at first the slots too. Writing it faults every page in.
  static constexpr std::byte kGuard{0xa5};

  static absl::StatusOr<Slots> Allocate(size_t count, size_t size);

  size_t count() const { return count_; }
  std::span<std::byte> memory() const { return {memory_.get(), Offset(count_)}; }
  // Where a slot starts within memory(). It depends on the slots' size alone.
  size_t Offset(size_t slot) const { return kGuardBytes + slot * stride_; }
  std::span<std::byte> operator[](size_t slot) const {
    return {memory_.get() + Offset(slot), size_};
  }

  // Names the first byte on either side of `slot` that something has written to.
  absl::Status CheckGuards(size_t slot) const;

 private:
  // One cache line, which also aligns the slots.
  static constexpr size_t kGuardBytes = 64;

  struct Free {
    void operator()(std::byte* memory) const;
  };

  Slots(size_t count, size_t size);

  size_t count_;
  size_t size_;
  size_t stride_;
  std::unique_ptr<std::byte, Free> memory_;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_SLOTS_H_
