#include "base/process/exit.h"

#include <cstdlib>
#include <thread>
#include <utility>
#include <vector>

#include "base/process/process_lock.h"

namespace metaroce {
namespace {

// Under the ProcessLock.
struct Hooks {
  std::vector<const ExitHook*> waiting;
  const ExitHook* running = nullptr;
  std::thread::id exiting;
};

constinit PerProcess<Hooks> hooks;
// A child inherits the registration.
constinit std::atomic<bool> registered = false;

}  // namespace

// Registering at the first hook, and not at loading, puts the hooks before the destructors of all
// static objects that were there by then. It also orders them across shared libraries.
ExitHook::ExitHook(std::function<void()> settle) : settle_(std::move(settle)) {
  const ProcessLock hold;
  hooks.Get().waiting.push_back(this);
  if (registered.exchange(true)) return;
  std::atexit(RunAll);
  std::at_quick_exit(RunAll);
}

ExitHook::~ExitHook() {
  if (home_.inherited()) return;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const ProcessLock hold;
    Hooks& all = hooks.Get();
    std::erase(all.waiting, this);
    if (all.running != this || all.exiting == std::this_thread::get_id()) return;
  }
}

void ExitHook::RunAll() {
  Hooks* const all = hooks.Find();
  if (all == nullptr) return;
  const auto next = [all] {
    const ProcessLock hold;
    all->exiting = std::this_thread::get_id();
    all->running = all->waiting.empty() ? nullptr : all->waiting.back();
    if (all->running != nullptr) all->waiting.pop_back();
    return all->running;
  };
  while (const ExitHook* hook = next()) hook->settle_();
}

}  // namespace metaroce
