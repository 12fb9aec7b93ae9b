#ifndef METAROCE_LIB_API_EXIT_FLUSH_H_
#define METAROCE_LIB_API_EXIT_FLUSH_H_

#include <functional>

namespace metaroce::internal {

// Calls `flush` if the process that made it calls exit() while it lives. A program may exit on a
// completion without destroying anything, and an ack still waiting then would fail its peer.
class ExitFlush {
 public:
  explicit ExitFlush(std::function<void()> flush);
  ExitFlush(const ExitFlush&) = delete;
  ExitFlush& operator=(const ExitFlush&) = delete;
  ~ExitFlush();
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_API_EXIT_FLUSH_H_
