#include "transport/memory/copy_series.h"

namespace metaroce::transport {

void CopySeries::Run(const RegionTable& regions, absl::FunctionRef<void(CopySeries&)> body) {
  GuardedCopy guarded;
  CopySeries series(regions, guarded);
  if (series.guard_ == nullptr) return body(series);
  static_cast<void>(series.guard_->Catch(guarded, [&] {
    body(series);
    return true;
  }));
}

}  // namespace metaroce::transport
