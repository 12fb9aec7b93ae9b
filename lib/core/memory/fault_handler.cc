#include "lib/core/memory/fault_handler.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <utility>

#include "base/process/process_lock.h"

namespace metaroce::internal {
namespace {

using Action = struct sigaction;
using Handler = void (*)(int, siginfo_t*, void*);

constexpr std::array<int, 2> kSignals = {SIGSEGV, SIGBUS};

// A handler that replaces ours may call it or put it back, and expects it to chain to the same
// action as before. So ours has a separate entry point for each action that it has ever replaced.
constexpr size_t kMaxEntries = 32;
struct Replaced {
  std::array<Action, kMaxEntries> actions;
  size_t count;  // Needs the ProcessLock.
};
constinit std::array<Replaced, kSignals.size()> replaced = {};

constinit PerProcess<Copiers> copiers;

Replaced& ReplacedFor(int signal) { return replaced[signal == kSignals[0] ? 0 : 1]; }
bool IsFunction(const Action& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

transport::GuardedCopy* FindCopy(const siginfo_t& info) {
  const Copiers* const all = copiers.Find();
  if (all == nullptr || info.si_code <= 0) return nullptr;
  for (const Copier* copier = all->first(); copier != nullptr; copier = copier->next) {
    // In this order, since `thread` may be left over from an earlier copy.
    transport::GuardedCopy* const copy = copier->state.running;
    if (copy == nullptr || pthread_equal(copier->thread, pthread_self()) == 0) continue;
    // For a non-canonical address the kernel reports SI_KERNEL, and no address.
    const auto address = reinterpret_cast<uintptr_t>(info.si_addr);
    if (info.si_code == SI_KERNEL || address - copy->begin < copy->size) return copy;
  }
  return nullptr;
}

[[noreturn]] void Resume(transport::GuardedCopy* copy) { siglongjmp(copy->on_fault, 1); }

// Where it can, it jumps only after the handler has returned, since the kernel then restores all
// that it changed: the mask, the signal stack, the floating-point modes and the protection keys.
void ResumeFromHandler(transport::GuardedCopy* copy, ucontext_t& context) {
#if defined(__x86_64__)
  constexpr greg_t kRedZone = 128;
  greg_t* const registers = context.uc_mcontext.gregs;
  registers[REG_RSP] = ((registers[REG_RSP] - kRedZone) & ~greg_t{15}) - 8;  // As after a call.
  registers[REG_RDI] = reinterpret_cast<greg_t>(copy);
  registers[REG_RIP] = reinterpret_cast<greg_t>(&Resume);
#elif defined(__aarch64__)
  context.uc_mcontext.regs[0] = reinterpret_cast<uintptr_t>(copy);
  context.uc_mcontext.pc = reinterpret_cast<uintptr_t>(&Resume);
#else
  pthread_sigmask(SIG_SETMASK, &context.uc_sigmask, nullptr);
  Resume(copy);
#endif
}

void SetDefault(int signal) {
  Action action = {};
  action.sa_handler = SIG_DFL;
  sigaction(signal, &action, nullptr);
}

void HandleSignal(const Action& before, int signal, siginfo_t* info, void* context) {
  // Another handler may have called us with the signal alone.
  const bool informed = info != nullptr && context != nullptr;
  if (transport::GuardedCopy* const copy = informed ? FindCopy(*info) : nullptr) {
    return ResumeFromHandler(copy, *static_cast<ucontext_t*>(context));
  }
  if (IsFunction(before)) {
    if ((before.sa_flags & SA_RESETHAND) != 0) SetDefault(signal);
    return (before.sa_flags & SA_SIGINFO) != 0 ? before.sa_sigaction(signal, info, context)
                                               : before.sa_handler(signal);
  }
  const bool sent =
      !informed || info->si_code <= 0 || (signal == SIGBUS && info->si_code == BUS_MCEERR_AO);
  if (sent && before.sa_handler == SIG_IGN) return;
  SetDefault(signal);
  // A real fault repeats when we return, so the core dump shows the faulting instruction.
  if (sent || info->si_code == SI_KERNEL) raise(signal);
}

template <size_t kEntry>
void Enter(int signal, siginfo_t* info, void* context) {
  HandleSignal(ReplacedFor(signal).actions[kEntry], signal, info, context);
}

constexpr auto kEntries = []<size_t... kEach>(std::index_sequence<kEach...>) {
  return std::array<Handler, kMaxEntries>{Enter<kEach>...};
}(std::make_index_sequence<kMaxEntries>());

Action ActionOf(int signal) {
  Action action = {};
  sigaction(signal, nullptr, &action);
  return action;
}

// kMaxEntries if it is not ours.
size_t EntryOf(const Action& action) {
  return std::find(kEntries.begin(), kEntries.end(), action.sa_sigaction) - kEntries.begin();
}

bool Same(const Action& a, const Action& b) {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (sigismember(&a.sa_mask, signal) != sigismember(&b.sa_mask, signal)) return false;
  }
  return a.sa_handler == b.sa_handler && a.sa_flags == b.sa_flags;
}

// kMaxEntries if there are none left.
size_t EntryLeadingTo(const Action& action, Replaced& known) {
  size_t entry = 0;
  while (entry < known.count && !Same(known.actions[entry], action)) ++entry;
  if (entry == known.count && entry < kMaxEntries) known.actions[known.count++] = action;
  return entry;
}

void Claim(int signal) {
  const ProcessLock hold;
  Replaced& known = ReplacedFor(signal);
  for (Action wanted = ActionOf(signal), installed = wanted;;) {
    // It is ours already if signal() has put it back, without its flags.
    size_t entry = EntryOf(wanted);
    if (entry == kMaxEntries) entry = EntryLeadingTo(wanted, known);
    if (entry == kMaxEntries) return;

    Action ours = known.actions[entry];
    const int flags = IsFunction(ours) ? ours.sa_flags : SA_ONSTACK | SA_RESTART;
    ours.sa_flags = SA_SIGINFO | (flags & (SA_ONSTACK | SA_RESTART | SA_NODEFER));
    ours.sa_sigaction = kEntries[entry];
    // Another thread may have installed one just now. A sanitizer may ignore us, and say nothing.
    wanted = installed;
    if (sigaction(signal, &ours, &wanted) != 0 || wanted.sa_handler == installed.sa_handler) return;
    installed = ours;
  }
}

sigset_t SetOf(unsigned bits) {
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < kSignals.size(); ++i) {
    if ((bits >> i & 1) != 0) sigaddset(&set, kSignals[i]);
  }
  return set;
}

}  // namespace

Copiers& ProcessCopiers() { return copiers.Get(); }

void ClaimFaultSignals() {
  for (const int signal : kSignals) {
    const Action action = ActionOf(signal);
    if (EntryOf(action) == kMaxEntries || (action.sa_flags & SA_SIGINFO) == 0) Claim(signal);
  }
}

unsigned UnblockFaultSignals() {
  const sigset_t both = SetOf(~0U);
  sigset_t before;
  pthread_sigmask(SIG_UNBLOCK, &both, &before);
  unsigned blocked = 0;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    if (sigismember(&before, kSignals[i]) == 1) blocked |= 1U << i;
  }
  return blocked;
}

void ReblockFaultSignals(unsigned blocked) {
  const sigset_t set = SetOf(blocked);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
}

}  // namespace metaroce::internal
