#ifndef METAROCE_TESTS_SUPPORT_HOST_H_
#define METAROCE_TESTS_SUPPORT_HOST_H_

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "metaroce/metaroce.h"

#define ASSERT_OK(expression) ASSERT_EQ((expression), absl::OkStatus())
#define EXPECT_OK(expression) EXPECT_EQ((expression), absl::OkStatus())

namespace metaroce {

void PrintTo(CompletionStatus status, std::ostream* out);
void PrintTo(Operation operation, std::ostream* out);
void PrintTo(const Completion& completion, std::ostream* out);

namespace test {

inline constexpr Access kAnyAccess = Access::kLocalWrite | Access::kRemoteWrite |
                                     Access::kRemoteRead | Access::kRemoteAtomic |
                                     Access::kRemoteInvalidate;

// Bytes that differ from seed to seed and from offset to offset.
std::vector<std::byte> Pattern(size_t size, uint64_t seed);

// Registered memory that starts out as zeros, or as `contents`.
struct Memory {
  Memory(ProtectionDomain& domain, std::vector<std::byte> contents, Access access = kAnyAccess);
  Memory(ProtectionDomain& domain, size_t size, Access access = kAnyAccess)
      : Memory(domain, std::vector<std::byte>(size), access) {}

  bool IsZero() const;

  std::vector<std::byte> bytes;
  MemoryRegion region;
};

// A device with one protection domain, one completion queue and one QP.
struct Host {
  explicit Host(Device opened, const QueuePairOptions& options = {});

  // Moves what waits in the completion queue to `done`, and returns how many that now holds.
  size_t Collect();

  Device device;
  ProtectionDomain domain;
  CompletionQueue cq;
  QueuePair qp;
  std::vector<Completion> done;
};

void Connect(QueuePair& a, QueuePair& b);

testing::Matcher<Completion> Succeeded(uint64_t id);
testing::Matcher<Completion> Ended(uint64_t id, CompletionStatus status);
testing::Matcher<absl::Status> IsError(absl::StatusCode code, const std::string& part);
std::string CauseOf(const Completion& completion);

}  // namespace test
}  // namespace metaroce

#endif  // METAROCE_TESTS_SUPPORT_HOST_H_
