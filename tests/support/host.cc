#include "tests/support/host.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/random.h"

namespace metaroce {

void PrintTo(CompletionStatus status, std::ostream* out) { *out << Name(status); }
void PrintTo(Operation operation, std::ostream* out) { *out << Name(operation); }
void PrintTo(const Completion& completion, std::ostream* out) {
  *out << Name(completion.operation) << " " << completion.id << ": " << Name(completion.status)
       << " (" << completion.cause << ")";
}

namespace test {

std::vector<std::byte> Pattern(size_t size, uint64_t seed) {
  std::vector<std::byte> bytes(size);
  Random random(seed);
  for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
    // No byte is zero, so none can pass for untouched memory.
    const uint64_t word = random.Next() | 0x0101010101010101;
    std::memcpy(bytes.data() + offset, &word, std::min(sizeof(word), size - offset));
  }
  return bytes;
}

Memory::Memory(ProtectionDomain& domain, std::vector<std::byte> contents, Access access)
    : bytes(std::move(contents)), region(domain.Register(bytes, access).value()) {}

bool Memory::IsZero() const {
  return std::all_of(bytes.begin(), bytes.end(), [](std::byte b) { return b == std::byte{0}; });
}

Host::Host(Device opened, const QueuePairOptions& options)
    : device(std::move(opened)),
      domain(device.CreateProtectionDomain()),
      cq(device.CreateCompletionQueue().value()),
      qp(domain.CreateQueuePair(cq, options).value()) {}

size_t Host::Collect() {
  std::array<Completion, 8> batch;
  size_t count = batch.size();
  while (count == batch.size()) {
    count = cq.Poll(batch).value();
    done.insert(done.end(), batch.begin(), batch.begin() + count);
  }
  return done.size();
}

void Connect(QueuePair& a, QueuePair& b) {
  ASSERT_OK(a.Connect(b.address()));
  ASSERT_OK(b.Connect(a.address()));
}

testing::Matcher<Completion> Succeeded(uint64_t id) {
  return Ended(id, CompletionStatus::kSuccess);
}

testing::Matcher<Completion> Ended(uint64_t id, CompletionStatus status) {
  const auto cause_is_ok = [](const Completion& completion) { return completion.cause.ok(); };
  return testing::AllOf(testing::Field(&Completion::id, id),
                        testing::Field(&Completion::status, status),
                        testing::ResultOf(cause_is_ok, status == CompletionStatus::kSuccess));
}

testing::Matcher<absl::Status> IsError(absl::StatusCode code, const std::string& part) {
  const auto text = [](const absl::Status& status) { return std::string(status.message()); };
  return testing::AllOf(testing::Property(&absl::Status::code, code),
                        testing::ResultOf(text, testing::HasSubstr(part)));
}

std::string CauseOf(const Completion& completion) {
  return std::string(completion.cause.message());
}

}  // namespace test
}  // namespace metaroce
