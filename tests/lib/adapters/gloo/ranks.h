// Runs the body of a test in one process for each rank.

#ifndef METAROCE_TESTS_LIB_ADAPTERS_GLOO_RANKS_H_
#define METAROCE_TESTS_LIB_ADAPTERS_GLOO_RANKS_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

#include "gloo/common/error.h"
#include "gloo/context.h"
#include "metaroce/gloo.h"

namespace metaroce::gloo_test {

using ContextPtr = std::shared_ptr<::gloo::Context>;
using DevicePtr = std::shared_ptr<::gloo::transport::Device>;

inline constexpr std::chrono::seconds kPatience(120);

struct Rank {
  // Meeting points outside the transport.
  void Announce(const std::string& event) const;
  void Await(const std::string& event) const;

  Counters counters() const { return GlooCounters(*device); }
  uint64_t bytes_received() const;

  int number = 0;
  std::string directory = {};
  DevicePtr device = {};
  ContextPtr context = {};
};

struct Job {
  int ranks = 2;
  Config config = {};
  // In place of CreateGlooDevice(config).
  std::function<DevicePtr(int rank)> open = {};
  // The rank that must end by SIGKILL.
  int victim = -1;
};

// A failed expectation or an exception in any rank fails the test.
void RunJob(const Job& job, const std::function<void(Rank&)>& body);

enum class Cut : uint8_t { kAllShards, kFurtherShards };

// A device whose packets are all lost while `cut`, which must outlive it, is set.
DevicePtr CreateCuttableDevice(const std::atomic<bool>& cut, const Config& config = {},
                               Cut which = Cut::kAllShards);

// What the ::gloo::IoException from `action` says, or nothing if there is none.
std::string IoErrorOf(const std::function<void()>& action);

}  // namespace metaroce::gloo_test

#endif  // METAROCE_TESTS_LIB_ADAPTERS_GLOO_RANKS_H_
