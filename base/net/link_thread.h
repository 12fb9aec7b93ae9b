#ifndef METAROCE_BASE_NET_LINK_THREAD_H_
#define METAROCE_BASE_NET_LINK_THREAD_H_

#include <array>
#include <cerrno>
#include <functional>
#include <memory>
#include <thread>
#include <utility>

#include "absl/status/statusor.h"
#include "base/net/wait.h"
#include "base/process/errors.h"
#include "base/process/thread.h"
#include "base/status.h"

namespace metaroce {

// The thread on which a provider asks about its links. The answer may take a driver hundreds of
// milliseconds, for which no shard's lock may be held.
class LinkThread {
 public:
  // Calls `update` whenever `fd` is readable or `interval` has passed, until that returns false.
  static absl::StatusOr<std::unique_ptr<LinkThread>> Start(int fd, Duration interval,
                                                           std::function<bool()> update) {
    auto self = std::make_unique<LinkThread>();
    if (!self->stop_.valid()) return ErrnoStatus(errno, "cannot watch the links");
    const auto run = [fd, interval, stop = self->stop_.fd(), update = std::move(update)] {
      std::array<pollfd, 2> entries = {{{stop, POLLIN, 0}, {fd, POLLIN, 0}}};
      do {
        WaitForEvents(entries, interval);
      } while (entries[0].revents == 0 && update());
    };
    METAROCE_ASSIGN_OR_RETURN(self->thread_, StartThread("metaroce-link", run));
    return self;
  }

  LinkThread() = default;
  LinkThread(const LinkThread&) = delete;
  LinkThread& operator=(const LinkThread&) = delete;
  ~LinkThread() {
    if (!thread_.joinable()) return;
    stop_.Signal();
    thread_.join();
  }

 private:
  Wakeup stop_;
  std::thread thread_;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_LINK_THREAD_H_
