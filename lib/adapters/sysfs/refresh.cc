// Keeps the files true. Planes are looked up only when the program looks, and in its own network
// namespace.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>

#include "lib/adapters/sysfs/view.h"

// It is clone(), under a name that ThreadSanitizer does not take for a fork().
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int __clone(int (*body)(void*), void* stack, int flags, void* argument, ...);

namespace metaroce::sysfs {
namespace {

using Clock = std::chrono::steady_clock;

// So that a walk of the tree has it written once, and not for each file.
constexpr Clock::duration kLifespan = std::chrono::milliseconds(100);
constexpr size_t kStackBytes = size_t{64} << 10;

std::atomic<uint64_t> described_tree = 0;
std::atomic<Clock::time_point> described_at = Clock::time_point();

struct Spawn {
  std::array<const char*, 3> arguments;
  char* stacks;  // Two.
  int run;       // The descriptor that the arguments start from.
};

// Runs `body` in a process that borrows our memory until it ends or executes a program.
void RunProcess(int (*body)(void*), char* stack, int exit_signal, Spawn& spawn) {
  const int child =
      __clone(body, stack + kStackBytes, CLONE_VM | CLONE_VFORK | exit_signal, &spawn);
  if (child > 0) syscall(SYS_wait4, child, nullptr, __WALL, nullptr);
}

int ExecuteDescriber(void* argument) {
  const Spawn& spawn = *static_cast<Spawn*>(argument);
  syscall(SYS_fcntl, spawn.run, F_SETFD, 0);
  syscall(SYS_execve, spawn.arguments[0], spawn.arguments.data(), environ);
  return EXIT_FAILURE;
}

int AwaitDescriber(void* argument) {
  Spawn& spawn = *static_cast<Spawn*>(argument);
  RunProcess(ExecuteDescriber, spawn.stacks, SIGCHLD, spawn);
  return EXIT_SUCCESS;
}

// The program must not get a SIGCHLD, or find a child that it did not start. A child without an
// exit signal is hidden from it, but only until exec(). So the describer is that one's child.
void RunDescriber(int run, uint64_t tree) {
  const int64_t stacks = syscall(SYS_mmap, nullptr, 2 * kStackBytes, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, int64_t{0});
  if (stacks == -1) return;
  const ShortPath root("/proc/self/fd/", run);
  const ShortPath program = RunDirectory(root.view()).Describer();
  const ShortPath directory = RunDirectory(root.view()).Tree(tree);
  Spawn spawn = {
      {program.c_str(), directory.c_str(), nullptr}, reinterpret_cast<char*>(stacks), run};
  // The program's handlers would otherwise run in those processes.
  const uint64_t all = ~uint64_t{0};
  uint64_t before = 0;
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof(all));
  RunProcess(AwaitDescriber, spawn.stacks + kStackBytes, 0, spawn);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof(all));
  syscall(SYS_munmap, stacks, 2 * kStackBytes);
}

}  // namespace

void Refresh(uint64_t tree, const ShortPath& real, Use use) {
  const bool counter = real.view().find("counters/", Run().root().size()) != std::string_view::npos;
  const bool fresh = (counter && Exists(real.c_str())) ||
                     (described_tree == tree && Clock::now() - described_at.load() < kLifespan);
  if (!fresh) {
    const int run = Run().Ask(Request::kDescribe, OfTree(tree).view()) ? -1 : Run().Open();
    if (run >= 0) {
      const KeepErrno keep;
      RunDescriber(run, tree);
      syscall(SYS_close, run);
    }
    described_at = Clock::now();
    described_tree = tree;
  }
  if (counter && use == Use::kRead) Run().Ask(Request::kCount, OfTree(tree).view());
}

}  // namespace metaroce::sysfs
