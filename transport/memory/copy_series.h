#ifndef METAROCE_TRANSPORT_MEMORY_COPY_SERIES_H_
#define METAROCE_TRANSPORT_MEMORY_COPY_SERIES_H_

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "transport/memory/guard.h"
#include "transport/memory/program_bytes.h"
#include "transport/memory/region_table.h"
#include "transport/wire/message_run.h"

namespace metaroce::transport {

// Several short copies to or from the program's memory, for which the MemoryGuard is set up once.
class CopySeries {
 public:
  // Calls `body`. A copy that faults jumps out of it, so at each copy its state must be consistent,
  // and it must have no local with a destructor.
  static void Run(const RegionTable& regions, absl::FunctionRef<void(CopySeries&)> body);

  // Each returns false if the memory is known to be gone.

  // Fills all of `to`, as ProgramBytes::StoreInOrder() would.
  [[nodiscard]] bool Store(const ProgramBytes& to, const std::byte* from) {
    const LocalBuffer buffer = to.buffer_;
    return Guarded(buffer, [&] { CopyInOrder(buffer.data, {from, buffer.size}); });
  }
  // Builds the next packet of `run` in `out`.
  [[nodiscard]] bool Encode(wire::MessageRun& run, const wire::MessageRun::Fields& fields,
                            const ProgramBytes& payload, std::byte* out) {
    return Guarded(payload.buffer_, [&] { run.Write(fields, payload.buffer_.data, out); });
  }

 private:
  CopySeries(const RegionTable& regions, GuardedCopy& guarded)
      : regions_(regions), guard_(regions.guard()), guarded_(guarded) {}

  template <typename Copy>
  bool Guarded(LocalBuffer buffer, Copy copy) {
    const auto lost = [&] { return regions_.IsLost(buffer.key, buffer.data, buffer.size); };
    if (guard_ != nullptr && !guard_->Begin(guarded_, buffer.data, buffer.size, lost)) return false;
    copy();
    if (guard_ != nullptr) guard_->End();
    return true;
  }

  const RegionTable& regions_;
  MemoryGuard* guard_;
  GuardedCopy& guarded_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MEMORY_COPY_SERIES_H_
