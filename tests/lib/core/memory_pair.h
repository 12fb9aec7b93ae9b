#ifndef METAROCE_TESTS_LIB_CORE_MEMORY_PAIR_H_
#define METAROCE_TESTS_LIB_CORE_MEMORY_PAIR_H_

#include <chrono>
#include <cstddef>
#include <thread>

#include "tests/support/host.h"
#include "tests/support/mapping.h"
#include "tests/support/waiting.h"

namespace metaroce::test {

// Two devices on loopback, whose every copy is made by the thread that drives them.
struct ManualPair {
  static Host Open() {
    return Host(Device::Open({.progress = Progress::kManual, .linger = {}}).value());
  }

  ManualPair() { Connect(a.qp, b.qp); }

  // Runs both until `host` has another completion.
  Completion Next(Host& host) {
    const auto deadline = std::chrono::steady_clock::now() + kForever;
    while (host.Collect() == 0 && std::chrono::steady_clock::now() < deadline) {
      a.device.Progress();
      b.device.Progress();
      std::this_thread::yield();
    }
    Completion next = host.done.at(0);
    host.done.erase(host.done.begin());
    return next;
  }

  // From `a`, on a queue pair of its own, so that it may fail.
  CompletionStatus Write(const RemoteBuffer& to, std::byte value = std::byte{1}) {
    QueuePair from_a = a.domain.CreateQueuePair(a.cq).value();
    QueuePair to_b = b.domain.CreateQueuePair(b.cq).value();
    Connect(from_a, to_b);
    const Memory source(a.domain, std::vector<std::byte>(to.size, value));
    EXPECT_OK(from_a.Write(source.region, to));
    return Next(a).status;
  }

  Host a = Open();
  Host b = Open();
};

inline MemoryRegion RegisterAll(Host& host, const Mapping& mapping) {
  return host.domain.Register(mapping.bytes(), kAnyAccess).value();
}

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_LIB_CORE_MEMORY_PAIR_H_
