// When a memif peer goes away, the driver unmaps the rings from the EAL's interrupt thread, though
// another thread may be reading them. No driver call or callback can delay that. So while a gate
// exists, the interrupt thread waits in an alarm of ours, and runs on now and then, at a
// moment when nobody is in the driver.
#ifndef METAROCE_PROVIDERS_DPDK_INTERRUPT_GATE_H_
#define METAROCE_PROVIDERS_DPDK_INTERRUPT_GATE_H_

#include <functional>
#include <memory>
#include <shared_mutex>

#include "absl/status/statusor.h"

namespace metaroce::dpdk {

class InterruptGate {
 public:
  // One thread at a time. The interrupt thread calls `after_interrupts` each time that it has run,
  // before anybody may enter the driver again.
  static absl::StatusOr<std::unique_ptr<InterruptGate>> Create(
      std::function<void()> after_interrupts);
  InterruptGate(const InterruptGate&) = delete;
  InterruptGate& operator=(const InterruptGate&) = delete;
  ~InterruptGate();

  // No interrupt is handled while the result lives.
  std::shared_lock<std::shared_mutex> Hold() const;
  // Lets the thread handle interrupts once more, soon. Each time stalls the ports for a moment.
  void Hurry() const;
  // Waits until the thread has dealt with the events that it knew of. Not while holding the gate.
  bool AwaitTurn() const;

 private:
  struct Shared;

  InterruptGate(Shared& shared, std::function<void()> after_interrupts);
  static void Wait(void* argument);

  Shared& shared_;
  std::function<void()> after_interrupts_;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_INTERRUPT_GATE_H_
