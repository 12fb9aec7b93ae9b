#ifndef METAROCE_TESTS_SUPPORT_WAITING_H_
#define METAROCE_TESTS_SUPPORT_WAITING_H_

#include <poll.h>

#include <chrono>
#include <functional>
#include <thread>

namespace metaroce::test {

// So long that only a hang uses it up.
inline constexpr std::chrono::milliseconds kForever = std::chrono::minutes(4);

inline bool IsReadable(int fd, std::chrono::milliseconds within = {}) {
  pollfd entry = {fd, POLLIN, 0};
  return poll(&entry, 1, static_cast<int>(within.count())) == 1;
}

inline bool Eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + kForever;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_WAITING_H_
