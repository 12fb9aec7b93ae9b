// What an open device tells the `metaroce run` that it is under; see sysfs/run_directory.h.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_RUN_LINK_H_
#define METAROCE_LIB_ADAPTERS_VERBS_RUN_LINK_H_

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "lib/adapters/sysfs/run_directory.h"
#include "metaroce/device.h"

namespace metaroce::verbs {

// Outside a run it does nothing.
class RunLink {
 public:
  RunLink();
  RunLink(const RunLink&) = delete;
  RunLink& operator=(const RunLink&) = delete;
  ~RunLink();

  // Keeps the device's files true until Stop(), which must come before the device closes.
  void Start(ibv_context& context, const Device& core);
  void Stop();

  // After the first time it costs one load.
  void Leave(sysfs::Mark mark) {
    if ((left_.load(std::memory_order_relaxed) & BitOf(mark)) == 0) LeaveFirst(mark);
  }

 private:
  class Server;

  static uint32_t BitOf(sysfs::Mark mark) { return 1U << static_cast<int>(mark); }
  [[gnu::cold]] void LeaveFirst(sysfs::Mark mark);

  const std::string root_;
  std::atomic<uint32_t> left_ = 0;
  std::unique_ptr<Server> server_;
};

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_RUN_LINK_H_
