// Ways to make a test's process short of descriptors.

#ifndef METAROCE_TESTS_SUPPORT_DESCRIPTORS_H_
#define METAROCE_TESTS_SUPPORT_DESCRIPTORS_H_

#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstddef>
#include <vector>

namespace metaroce {

// Sets the soft limit for as long as it lives.
class DescriptorLimit {
 public:
  explicit DescriptorLimit(rlim_t limit) {
    EXPECT_EQ(getrlimit(RLIMIT_NOFILE, &usual_), 0);
    const rlimit changed = {limit, usual_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &changed), 0);
  }
  DescriptorLimit(const DescriptorLimit&) = delete;
  DescriptorLimit& operator=(const DescriptorLimit&) = delete;
  ~DescriptorLimit() { setrlimit(RLIMIT_NOFILE, &usual_); }

 private:
  rlimit usual_ = {};
};

// Holds all the free descriptors but `left`.
class TakenDescriptors {
 public:
  explicit TakenDescriptors(size_t left = 0) {
    for (int fd = 0; (fd = eventfd(0, EFD_CLOEXEC)) >= 0;) fds_.push_back(fd);
    GiveBack(left);
  }
  TakenDescriptors(const TakenDescriptors&) = delete;
  TakenDescriptors& operator=(const TakenDescriptors&) = delete;
  ~TakenDescriptors() { GiveBack(size()); }

  size_t size() const { return fds_.size(); }
  void GiveBack(size_t count) {
    for (; count > 0 && !fds_.empty(); --count, fds_.pop_back()) close(fds_.back());
  }

 private:
  std::vector<int> fds_;
};

inline size_t FreeDescriptors() { return TakenDescriptors().size(); }

}  // namespace metaroce

#endif  // METAROCE_TESTS_SUPPORT_DESCRIPTORS_H_
