#ifndef METAROCE_TRANSPORT_MEMORY_GUARD_H_
#define METAROCE_TRANSPORT_MEMORY_GUARD_H_

#include <atomic>
#include <csetjmp>
#include <cstddef>
#include <cstdint>

namespace metaroce::transport {

// One copy to or from the program's memory, while it runs.
struct GuardedCopy {
  uintptr_t begin;
  size_t size;
  sigjmp_buf on_fault;
};

// What a shard's copies share with the process's fault handler, and with the code that learns of
// unmapped memory. Both of those are outside the transport.
struct CopyState {
  // No copy may start, because the regions may not yet record memory that has just been unmapped.
  static constexpr uint32_t kPaused = 1U << 31;

  // Whoever sets kPaused then makes every thread pass a memory barrier, and waits until this is
  // null. A copy therefore needs no barrier of its own.
  std::atomic<GuardedCopy*> running = nullptr;
  // kPaused, plus the number of the device's regions that have lost pages.
  std::atomic<uint32_t> alerts = 0;
};

// Makes a copy that meets a fault return false. Nothing pins a region's memory, so the program may
// unmap or protect it at any time.
class MemoryGuard {
 public:
  explicit MemoryGuard(CopyState& state) : state_(state) {}
  MemoryGuard(const MemoryGuard&) = delete;
  MemoryGuard& operator=(const MemoryGuard&) = delete;
  virtual ~MemoryGuard() = default;

  // Calls copy(), unless lost() says that the range has been unmapped since it was registered. A
  // fault within the range jumps out of copy(), and munmap() waits for copy() to end, so it must
  // not allocate, free or lock.
  template <typename Lost, typename Copy>
  [[nodiscard]] bool Run(const std::byte* data, size_t size, Lost lost, Copy copy) {
    GuardedCopy guarded;
    return Catch(guarded, [&] {
      if (!Begin(guarded, data, size, lost)) return false;
      copy();
      End();
      return true;
    });
  }

  // The parts of Run(), so that several copies can share a Catch(). That returns what body() does,
  // or false if a fault has jumped out of it. Within it, each copy goes between Begin() and End(),
  // unless Begin() returns false.
  template <typename Body>
  [[nodiscard]] bool Catch(GuardedCopy& guarded, Body body) {
    if (!prepared_) Prepare();
    if (sigsetjmp(guarded.on_fault, 0) == 0) return body();
    End();
    return false;
  }
  template <typename Lost>
  [[nodiscard]] bool Begin(GuardedCopy& guarded, const std::byte* data, size_t size, Lost lost) {
    guarded.begin = reinterpret_cast<uintptr_t>(data);
    guarded.size = size;
    if (Announce(guarded) == 0 || !IsLost(guarded, lost)) return true;
    End();
    return false;
  }
  void End() { state_.running.store(nullptr, std::memory_order_release); }

 protected:
  // Arranges that a fault on this thread makes the running copy jump to `on_fault`.
  virtual void Prepare() = 0;
  virtual void WaitWhilePaused() = 0;

  CopyState& state_;
  bool prepared_ = false;  // While true, Prepare() is not called.

 private:
  uint32_t Announce(GuardedCopy& guarded) {
    state_.running.store(&guarded, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return state_.alerts.load(std::memory_order_acquire);
  }

  template <typename Lost>
  [[gnu::cold, gnu::noinline]] bool IsLost(GuardedCopy& guarded, Lost lost) {
    while ((Announce(guarded) & CopyState::kPaused) != 0) {
      End();
      WaitWhilePaused();
    }
    return lost();
  }
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MEMORY_GUARD_H_
