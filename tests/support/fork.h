#ifndef METAROCE_TESTS_SUPPORT_FORK_H_
#define METAROCE_TESTS_SUPPORT_FORK_H_

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>

#include "gtest/gtest.h"
#include "tests/support/waiting.h"

namespace metaroce::test {

inline bool OtherThreadsSleep() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (task.path().filename() == std::to_string(gettid())) continue;
    std::string stat;
    std::getline(std::ifstream(task.path() / "stat"), stat);
    if (!stat.empty() && stat.compare(stat.rfind(')'), 3, ") S") != 0) return false;
  }
  return true;
}

// fork(), for a child that goes on to allocate. Unlike the C library's, a sanitizer's allocator may
// be inherited in the locked state, most often from a thread that is just starting.
inline pid_t ForkToRun() {
#ifdef METAROCE_SANITIZED
  EXPECT_TRUE(Eventually(OtherThreadsSleep));
#endif
  std::fflush(nullptr);
  return fork();
}

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_FORK_H_
