// An endless, checked stream of writes from h1 to h2 of tools/fabric/fabric.sh, with both ends in
// this process.

#ifndef METAROCE_TESTS_FABRIC_TRANSFER_H_
#define METAROCE_TESTS_FABRIC_TRANSFER_H_

#include <fcntl.h>
#include <sched.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/unique_fd.h"
#include "tests/support/host.h"

namespace metaroce::test {

inline constexpr uint64_t kMiB = 1 << 20;

// Only a hang takes this long, even with sanitizers on a busy machine.
inline constexpr std::chrono::seconds kPatience(45);

// Keeps this thread on a host for a scope. A device opens sockets as it goes, so each call that
// may send needs one.
class Visit {
 public:
  explicit Visit(const std::string& host) : home_(Open("/proc/thread-self/ns/net")) {
    Enter(Open("/run/netns/" + host));
  }
  ~Visit() { Enter(home_); }

 private:
  static UniqueFd Open(const std::string& path) {
    return UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  }
  static void Enter(const UniqueFd& network) {
    if (setns(network.get(), CLONE_NEWNET) != 0) std::abort();
  }

  UniqueFd home_;
};

// The calling thread is on h1 while this lasts.
class Transfer {
 public:
  Transfer(const Config& from, const Config& to)
      : on_h1_("h1"), sender_(Device::Open(from).value()) {
    {
      const Visit on_h2("h2");
      receiver_ = std::make_unique<Host>(Device::Open(to).value());
      target_ = std::make_unique<Memory>(receiver_->domain, kSlots * kSlotBytes);
      EXPECT_OK(receiver_->qp.Connect(sender_.qp.address()));
    }
    EXPECT_OK(sender_.qp.Connect(receiver_->qp.address()));
  }

  ~Transfer() {
    EXPECT_TRUE(Settle());
    const Visit on_h2("h2");
    target_.reset();
    receiver_.reset();
  }

  Host& sender() { return sender_; }
  Host& receiver() { return *receiver_; }

  // These fail if a write does, if a byte is wrong, or if patience runs out.

  // Leaves writes pending.
  testing::AssertionResult RunUntil(const std::function<bool()>& done) {
    const auto end = std::chrono::steady_clock::now() + kPatience;
    while (!done()) {
      if (std::chrono::steady_clock::now() > end) return Failure("it never happened");
      while (posted_ - completed_ < kSlots && !broken_) Post(kSlotBytes);
      if (auto taken = TakeOne(); !taken) return taken;
    }
    return testing::AssertionSuccess();
  }

  testing::AssertionResult Run(uint64_t bytes) {
    const uint64_t last = posted_ + bytes / kSlotBytes;
    return RunUntil([&] { return completed_ >= last; });
  }

  // Until each of the receiver's `planes` has delivered another MiB.
  testing::AssertionResult RunUntilCarriedBy(uint16_t planes) {
    const Counters before = receiver_->device.counters();
    return RunUntil([&] {
      const Counters now = receiver_->device.counters();
      for (size_t i = 0; i < kMaxPlanes; ++i) {
        const uint64_t bytes = now.planes[i].bytes_received - before.planes[i].bytes_received;
        if ((planes >> i & 1) != 0 && bytes < kMiB) return false;
      }
      return true;
    });
  }

  // Until all pending writes have completed.
  testing::AssertionResult Settle() {
    while (completed_ < posted_ && !broken_) {
      if (auto taken = TakeOne(); !taken) return taken;
    }
    return testing::AssertionSuccess();
  }

  testing::AssertionResult WriteOnePacket() {
    if (auto settled = Settle(); !settled) return settled;
    Post(kShiftBytes);
    return TakeOne();
  }

 private:
  static constexpr uint64_t kSlots = 16;
  static constexpr uint64_t kSlotBytes = kMiB / 4;
  // Each write starts further along the source, so that it differs from what its slot held.
  static constexpr uint64_t kShifts = 251;
  static constexpr uint64_t kShiftBytes = 8;

  static uint64_t SourceOffset(uint64_t id) { return id % kShifts * kShiftBytes; }
  static uint64_t TargetOffset(uint64_t id) { return id % kSlots * kSlotBytes; }

  void Post(uint64_t bytes) {
    const uint64_t id = posted_++;
    sizes_[id % kSlots] = bytes;
    EXPECT_OK(sender_.qp.Write(source_.region.Slice(SourceOffset(id), bytes),
                               target_->region.remote().Slice(TargetOffset(id), bytes),
                               {.id = id}));
  }

  testing::AssertionResult TakeOne() {
    if (broken_) return testing::AssertionFailure() << "the transfer has already failed";
    const absl::StatusOr<Completion> completion = sender_.cq.Wait(kPatience);
    if (!completion.ok()) return Failure(completion.status().ToString());
    const uint64_t id = completed_++;
    if (!completion->ok() || completion->id != id) {
      return Failure(testing::PrintToString(*completion));
    }
    const std::byte* sent = &source_.bytes[SourceOffset(id)];
    if (std::memcmp(sent, &target_->bytes[TargetOffset(id)], sizes_[id % kSlots]) != 0) {
      return Failure("a byte is wrong");
    }
    return testing::AssertionSuccess();
  }

  testing::AssertionResult Failure(const std::string& what) {
    broken_ = true;
    const SendState state = sender_.qp.send_state();
    const Counters counters = sender_.device.counters();
    std::string text =
        absl::StrCat(what, "; writes done ", completed_, ", fit planes 0x", absl::Hex(state.planes),
                     ", QWND ", state.qwnd, ", flows ", state.active_flows, ", packets by plane");
    for (size_t i = 0; i < sender_.device.planes().size(); ++i) {
      absl::StrAppend(&text, " ", counters.planes[i].packets_sent);
    }
    for (const CounterInfo& counter : DescribeCounters()) {
      const uint64_t value = counters.*counter.member;
      if (value != 0) absl::StrAppend(&text, ", ", std::string(counter.name), " ", value);
    }
    return testing::AssertionFailure() << text;
  }

  Visit on_h1_;
  Host sender_;
  Memory source_{sender_.domain, Pattern(kSlotBytes + kShifts * kShiftBytes, 1)};
  std::unique_ptr<Host> receiver_;
  std::unique_ptr<Memory> target_;
  std::array<uint64_t, kSlots> sizes_ = {};
  uint64_t posted_ = 0;
  uint64_t completed_ = 0;
  bool broken_ = false;
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_FABRIC_TRANSFER_H_
