#include "lib/api/exit_flush.h"

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

namespace metaroce::internal {
namespace {

struct Entry {
  pid_t process;  // A forked child must not speak for its parent.
  std::function<void()> flush;
};

struct Registry {
  std::mutex mutex;
  std::map<const ExitFlush*, Entry> entries;
};

void FlushAll();

// Never destroyed, because devices with static storage may outlive any destructor here.
Registry& TheRegistry() {
  static Registry* const kRegistry = [] {
    std::atexit(FlushAll);
    return new Registry;
  }();
  return *kRegistry;
}

void FlushAll() {
  Registry& registry = TheRegistry();
  const std::unique_lock hold(registry.mutex, std::try_to_lock);
  if (!hold) return;
  for (const auto& [owner, entry] : registry.entries) {
    if (entry.process == getpid()) entry.flush();
  }
}

}  // namespace

ExitFlush::ExitFlush(std::function<void()> flush) {
  Registry& registry = TheRegistry();
  const std::lock_guard hold(registry.mutex);
  registry.entries[this] = {getpid(), std::move(flush)};
}

ExitFlush::~ExitFlush() {
  Registry& registry = TheRegistry();
  const std::lock_guard hold(registry.mutex);
  registry.entries.erase(this);
}

}  // namespace metaroce::internal
