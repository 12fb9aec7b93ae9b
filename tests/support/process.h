#ifndef METAROCE_TESTS_SUPPORT_PROCESS_H_
#define METAROCE_TESTS_SUPPORT_PROCESS_H_

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>

#include "gtest/gtest.h"
#include "tests/support/waiting.h"

namespace metaroce::test {

// The kernel's letter for a process or a thread, or 0 if it is gone.
inline char StateOf(pid_t id) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + std::to_string(id) + "/stat"), stat);
  return stat.empty() ? '\0' : stat.at(stat.rfind(')') + 2);
}

inline bool OtherThreadsSleep() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t id = std::stoi(task.path().filename());
    const char state = StateOf(id);
    if (id != syscall(SYS_gettid) && state != 'S' && state != 0) return false;
  }
  return true;
}

// Whether the other threads come to rest: a quarter of a second in which they neither spin nor
// tick. A busy machine can only put that off.
inline bool OtherThreadsComeToRest() {
  const auto sleeps = [] {
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
  };
  return Eventually([&] {
    const auto sleeps_before = sleeps();
    const std::clock_t cpu_before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    // A thread that ticks would sleep 250 times. A sanitizer's own adds about three.
    return sleeps() - sleeps_before < 25 && std::clock() - cpu_before < CLOCKS_PER_SEC / 200 &&
           OtherThreadsSleep();
  });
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

// Returns whether a child met all the expectations in `body`, and did not hang.
template <typename Body>
bool InChild(Body body) {
  const pid_t child = ForkToRun();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(120);
    [&]() noexcept { body(); }();
    std::fflush(nullptr);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_PROCESS_H_
