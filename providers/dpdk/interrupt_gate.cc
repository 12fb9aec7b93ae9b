#include "providers/dpdk/interrupt_gate.h"

#include <rte_interrupts.h>
#include <sys/eventfd.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "base/unique_fd.h"

namespace metaroce::dpdk {

struct InterruptGate::Shared {
  // Readable while there are gates, so that the thread comes straight back to Wait().
  UniqueFd summons{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  rte_intr_handle* handle = nullptr;
  bool registered = false;

  // The interrupt thread owns it between two calls of Wait(), if `excluding`.
  std::shared_mutex driver;
  bool excluding = false;

  std::mutex mutex;
  std::condition_variable arrived;
  uint64_t arrivals = 0;
  int gates = 0;
};

absl::StatusOr<std::unique_ptr<InterruptGate>> InterruptGate::Create() {
  // Never destroyed, because the EAL's threads outlive main().
  static auto* const kShared = new Shared;
  Shared& shared = *kShared;
  if (!shared.registered) {
    if (shared.handle == nullptr)
      shared.handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
    shared.registered = rte_intr_fd_set(shared.handle, shared.summons.get()) == 0 &&
                        rte_intr_type_set(shared.handle, RTE_INTR_HANDLE_EXT) == 0 &&
                        rte_intr_callback_register(shared.handle, Wait, &shared) == 0;
  }
  if (!shared.registered) {
    return absl::ResourceExhaustedError("cannot reach DPDK's interrupt thread; raise `ulimit -n`");
  }
  return std::unique_ptr<InterruptGate>(new InterruptGate(shared));
}

InterruptGate::InterruptGate(Shared& shared) : shared_(shared) {
  std::unique_lock hold(shared_.mutex);
  ++shared_.gates;
  eventfd_write(shared_.summons.get(), 1);
  shared_.arrived.wait(hold,
                       [this, before = shared_.arrivals] { return shared_.arrivals > before; });
}

InterruptGate::~InterruptGate() {
  const std::lock_guard hold(shared_.mutex);
  --shared_.gates;
}

std::shared_lock<std::shared_mutex> InterruptGate::Hold() const {
  return std::shared_lock(shared_.driver);
}

void InterruptGate::Wait(void* argument) {
  Shared& shared = *static_cast<Shared*>(argument);
  if (shared.excluding) shared.driver.unlock();
  std::unique_lock hold(shared.mutex);
  ++shared.arrivals;
  shared.arrived.notify_all();
  hold.unlock();

  std::this_thread::sleep_for(std::chrono::milliseconds(4));

  hold.lock();
  shared.excluding = shared.gates > 0;
  if (eventfd_t count = 0; !shared.excluding) eventfd_read(shared.summons.get(), &count);
  hold.unlock();
  if (shared.excluding) shared.driver.lock();
}

}  // namespace metaroce::dpdk
