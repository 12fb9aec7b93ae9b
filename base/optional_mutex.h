#ifndef METAROCE_BASE_OPTIONAL_MUTEX_H_
#define METAROCE_BASE_OPTIONAL_MUTEX_H_

#include <mutex>

namespace metaroce {

// A mutex that does nothing until Enable(). It is for data that one lock elsewhere usually guards,
// and that only sometimes gains users who do not hold that lock.
class OptionalMutex {
 public:
  // Call with the usual lock, without this one, and before the first user who lacks the usual lock.
  void Enable() {
    if (!enabled_) enabled_ = true;
  }

  // NOLINTBEGIN(readability-identifier-naming): the standard library's names for a lock.
  void lock() {
    if (enabled_) [[unlikely]]
      mutex_.lock();
  }
  void unlock() {
    if (enabled_) [[unlikely]]
      mutex_.unlock();
  }
  // NOLINTEND(readability-identifier-naming)

 private:
  bool enabled_ = false;
  std::mutex mutex_;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_OPTIONAL_MUTEX_H_
