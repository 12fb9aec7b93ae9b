// Our handler for faults, beside the program's own handlers, masks and crashes.

#include <pthread.h>
#include <sys/resource.h>

#include <cfenv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "memory_pair.h"

namespace metaroce::test {
namespace {

using ::testing::ExitedWithCode;
using ::testing::KilledBySignal;

// Ends the process unless a write meets a fault and fails.
void SurviveAFault(ManualPair& pair, Loss loss = Loss::kProtect) {
  Mapping mapping(Mapping::kPage, loss);
  const MemoryRegion region = RegisterAll(pair.b, mapping);
  mapping.Lose();
  if (pair.Write(region.remote().Slice(0, 8)) != CompletionStatus::kRemoteAccessError) _exit(1);
  std::fputs("survived;", stderr);
}

std::byte* volatile crashed_at = nullptr;

void Crash(Loss loss = Loss::kProtect) {
  Mapping mapping(Mapping::kPage, loss);
  mapping.Lose();
  crashed_at = mapping.data();
  *static_cast<volatile std::byte*>(mapping.data()) = std::byte{1};
}

bool IsBlocked(int signal) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, signal) == 1;
}

void Say(std::string_view text) {
  if (write(STDERR_FILENO, text.data(), text.size()) < 0) _exit(1);
}

// Returns the one before.
struct sigaction Install(void (*handler)(int, siginfo_t*, void*), int flags = 0) {
  struct sigaction action = {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | flags;
  sigaddset(&action.sa_mask, SIGUSR1);
  struct sigaction before = {};
  sigaction(SIGSEGV, &action, &before);
  return before;
}

void ExitIfAsInstalled(int signal, siginfo_t* info, void* /*context*/) {
  _exit(signal == SIGSEGV && info->si_addr == crashed_at && IsBlocked(SIGUSR1) ? 42 : 1);
}

struct sigaction chained = {};
void SayAndChain(int signal, siginfo_t* info, void* context) {
  Say("later;");
  chained.sa_sigaction(signal, info, context);
}
// As Python's faulthandler does.
void SayRestoreAndRaise(int signal, siginfo_t* /*info*/, void* /*context*/) {
  Say("later;");
  sigaction(signal, &chained, nullptr);
  raise(signal);
}

// Runs each body in a new process, which has no handler of a sanitizer's.
class FaultHandlerDeathTest : public testing::Test {
 protected:
  FaultHandlerDeathTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  template <typename Body>
  static void InNewProcess(Body body) {
    const rlimit no_core = {};
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGSEGV, SIG_DFL);
    std::signal(SIGBUS, SIG_DFL);
    ManualPair pair;
    body(pair);
    _exit(0);
  }
};

TEST_F(FaultHandlerDeathTest, ARealCrashStillKillsWithItsSignal) {
  for (const Loss loss : {Loss::kProtect, Loss::kTruncate}) {
    const auto body = [&](ManualPair& pair) {
      SurviveAFault(pair, loss);
      Crash(loss);
    };
    EXPECT_EXIT(InNewProcess(body), KilledBySignal(loss == Loss::kProtect ? SIGSEGV : SIGBUS),
                "survived;");
  }
}

TEST_F(FaultHandlerDeathTest, ASignalThatIsSentStillKills) {
  const auto body = [](ManualPair& pair) {
    SurviveAFault(pair);
    raise(SIGSEGV);
  };
  EXPECT_EXIT(InNewProcess(body), KilledBySignal(SIGSEGV), "survived;");
}

TEST_F(FaultHandlerDeathTest, AnEarlierHandlerGetsOnlyTheProgramsFaults) {
  const auto body = [](ManualPair& pair) {
    Install(ExitIfAsInstalled);
    SurviveAFault(pair);
    Crash();
  };
  EXPECT_EXIT(InNewProcess(body), ExitedWithCode(42), "survived;");
}

TEST_F(FaultHandlerDeathTest, SoDoesALaterOneThatDoesNotChain) {
  const auto body = [](ManualPair& pair) {
    SurviveAFault(pair);
    Install(ExitIfAsInstalled);
    SurviveAFault(pair);
    Crash();
  };
  EXPECT_EXIT(InNewProcess(body), ExitedWithCode(42), "survived;survived;");
}

TEST_F(FaultHandlerDeathTest, ALaterHandlerThatChainsRunsOnceAndReachesTheEarlierOne) {
  const auto body = [](ManualPair& pair) {
    Install(ExitIfAsInstalled);
    SurviveAFault(pair);
    chained = Install(SayAndChain);
    SurviveAFault(pair);
    Crash();
  };
  EXPECT_EXIT(InNewProcess(body), ExitedWithCode(42), "survived;survived;later;$");
}

TEST_F(FaultHandlerDeathTest, ALaterHandlerMayComeAndGoAndRaiseTheSignalAgain) {
  const auto body = [](ManualPair& pair) {
    SurviveAFault(pair);
    for (int i = 0; i < 40; ++i) {
      std::signal(SIGSEGV, std::signal(SIGSEGV, SIG_IGN));
      SurviveAFault(pair);
      chained = Install(SayRestoreAndRaise, SA_NODEFER);
      SurviveAFault(pair);
      sigaction(SIGSEGV, &chained, nullptr);
      // A thread that is busy without a pause does not look before every copy.
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    chained = Install(SayRestoreAndRaise, SA_NODEFER);
    SurviveAFault(pair);
    Crash();
  };
  EXPECT_EXIT(InNewProcess(body), KilledBySignal(SIGSEGV), "survived;later;$");
}

TEST_F(FaultHandlerDeathTest, AHandlerForOneUseIsNotUsedUpByOurFaults) {
  const auto body = [](ManualPair& pair) {
    Install([](int, siginfo_t*, void*) { Say("once;"); }, SA_RESETHAND);
    SurviveAFault(pair);
    SurviveAFault(pair);
    Crash();
  };
  EXPECT_EXIT(InNewProcess(body), KilledBySignal(SIGSEGV), "survived;survived;once;$");
}

TEST_F(FaultHandlerDeathTest, AHandlerKeepsItsOwnStack) {
  const auto body = [](ManualPair& pair) {
    const Mapping stack(4 * Mapping::kPage);
    const stack_t wanted = {.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
    sigaltstack(&wanted, nullptr);
    const auto exit_if_on_it = [](int, siginfo_t*, void*) {
      stack_t now = {};
      sigaltstack(nullptr, &now);
      _exit((now.ss_flags & SS_ONSTACK) != 0 ? 42 : 1);
    };
    Install(exit_if_on_it, SA_ONSTACK);
    SurviveAFault(pair);
    Crash();
  };
  EXPECT_EXIT(InNewProcess(body), ExitedWithCode(42), "survived;");
}

TEST_F(FaultHandlerDeathTest, AHandlerMayMendAFaultAndGoOn) {
  const auto body = [](ManualPair& pair) {
    Install([](int, siginfo_t*, void*) { mprotect(crashed_at, 1, PROT_READ | PROT_WRITE); });
    SurviveAFault(pair);
    Crash();
    SurviveAFault(pair);
  };
  EXPECT_EXIT(InNewProcess(body), ExitedWithCode(0), "survived;survived;");
}

#ifdef METAROCE_SANITIZED
TEST_F(FaultHandlerDeathTest, ASanitizerStillReportsARealCrash) {
  const auto body = [] {
    ManualPair pair;
    SurviveAFault(pair);
    Crash();
  };
  EXPECT_DEATH(body(), "survived;.*Sanitizer: SEGV");
}
#endif

TEST(FaultHandler, ServesAThreadThatBlocksEverySignalAndLeavesItAsItWas) {
  ManualPair pair;
  std::thread([&] {
    SurviveAFault(pair);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    std::fesetround(FE_UPWARD);
    SurviveAFault(pair, Loss::kProtect);
    SurviveAFault(pair, Loss::kTruncate);
    EXPECT_TRUE(IsBlocked(SIGSEGV) && IsBlocked(SIGBUS));
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
  }).join();
}

// A thread that is this busy makes its checks in the polls that find nothing.
TEST(FaultHandler, ABusyThreadKeepsItsMaskBetweenMessagesAndStillSurvivesAFault) {
  ManualPair pair;
  std::thread([&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    const Memory source(pair.a.domain, 8);
    const Memory target(pair.b.domain, 8);
    for (int i = 0; i < 3000; ++i) {
      ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
      ASSERT_THAT(pair.Next(pair.a), Succeeded(0));
      pair.a.Collect();
      ASSERT_TRUE(IsBlocked(SIGSEGV) && IsBlocked(SIGBUS));
    }
    SurviveAFault(pair, Loss::kProtect);
  }).join();
}

}  // namespace
}  // namespace metaroce::test
