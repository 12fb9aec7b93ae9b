// Runs seeds on all cores. Each worker is a process, so that a crash or a hang names its seed too.

#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <new>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tests/simulation/workload.h"

namespace metaroce::simulation {
namespace {

constexpr char kUsage[] = R"(usage: simulation [OPTION...]
  --seed N           the first seed (1)
  --count N          how many seeds (1)
  --jobs N           how many to run at once (one for each core)
  --max-failures N   start no more seeds after this many have failed (1)
  --psp              give all hosts a key, and replay packets of any age
  --require-wraps    fail unless an FSN, an MSN, a CSN and a timestamp wrapped
  --require-shards   fail unless each case that needs several shards happened
  --trace            print each post, packet and completion
)";

constexpr size_t kMaxJobs = 1024;
constexpr unsigned kSecondsForOneSeed = 120;

struct Flags {
  std::string program = {};
  uint64_t seed = 1;
  uint64_t count = 1;
  uint64_t jobs = 1;
  uint64_t max_failures = 1;
  bool psp = false;
  bool require_wraps = false;
  bool require_shards = false;
  bool trace = false;
};

// What the workers share.
struct Board {
  using Count = std::atomic<uint64_t>;

  Count started, finished, failed;
  Count requests, doomed, resets, restarts, packets, retransmissions;
  Count fsn_wraps, msn_wraps, csn_wraps, timestamp_wraps;
  std::array<Count, kShardCaseNames.size()> seeds_with_shard_case;
  std::array<Count, kMaxJobs> seed_of_worker;
};

std::optional<Flags> ParseFlags(int argc, char** argv) {
  Flags flags = {.program = argv[0]};
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) flags.jobs = CPU_COUNT(&cores);
  const std::map<std::string_view, uint64_t*> numbers = {{"--seed", &flags.seed},
                                                         {"--count", &flags.count},
                                                         {"--jobs", &flags.jobs},
                                                         {"--max-failures", &flags.max_failures}};
  for (int i = 1; i < argc; ++i) {
    const std::string_view name = argv[i];
    if (name == "--psp") {
      flags.psp = true;
    } else if (name == "--require-wraps") {
      flags.require_wraps = true;
    } else if (name == "--require-shards") {
      flags.require_shards = true;
    } else if (name == "--trace") {
      flags.trace = true;
    } else if (!numbers.contains(name) || ++i == argc ||
               !absl::SimpleAtoi(argv[i], numbers.at(name))) {
      return std::nullopt;
    }
  }
  if (flags.count == 0 || flags.jobs == 0 || flags.max_failures == 0) return std::nullopt;
  flags.jobs = std::min({flags.trace ? 1 : flags.jobs, flags.count, uint64_t{kMaxJobs}});
  return flags;
}

void ReportFailure(const Flags& flags, uint64_t seed, const std::string& failure, Board& board) {
  ++board.failed;
  absl::PrintF("seed %d failed: %s\n  replay: %s%s --seed %d --trace\n", seed, failure,
               flags.program, flags.psp ? " --psp" : "", seed);
  std::fflush(stdout);
}

void Work(const Flags& flags, size_t worker, Board& board) {
  for (uint64_t i = 0; board.failed < flags.max_failures && (i = board.started++) < flags.count;) {
    const uint64_t seed = board.seed_of_worker[worker] = flags.seed + i;
    // A trace may be blocked on the program that reads it, which is not a hang.
    if (!flags.trace) alarm(kSecondsForOneSeed);
    const Outcome outcome = RunSeed(seed, flags.psp, flags.trace);
    if (!outcome.failure.empty()) ReportFailure(flags, seed, outcome.failure, board);
    ++board.finished;
    board.requests += outcome.tally.requests;
    board.doomed += outcome.tally.doomed;
    board.resets += outcome.tally.resets;
    board.restarts += outcome.tally.restarts;
    board.packets += outcome.packets.packets;
    board.retransmissions += outcome.packets.retransmissions;
    board.fsn_wraps += outcome.packets.fsn_wraps;
    board.msn_wraps += outcome.packets.msn_wraps;
    board.csn_wraps += outcome.packets.csn_wraps;
    board.timestamp_wraps += outcome.packets.timestamp_wraps;
    for (size_t which = 0; which < kShardCaseNames.size(); ++which) {
      if (outcome.tally.shard_cases[which] > 0) ++board.seeds_with_shard_case[which];
    }
  }
}

void RunWorkers(const Flags& flags, Board& board) {
  std::map<pid_t, size_t> workers;
  for (size_t worker = 0; worker < flags.jobs; ++worker) {
    const pid_t pid = fork();
    if (pid == 0) {
      Work(flags, worker, board);
      std::exit(EXIT_SUCCESS);
    }
    if (pid > 0) workers[pid] = worker;
  }
  int status = 0;
  for (pid_t pid = 0; (pid = wait(&status)) > 0;) {
    if (status == 0) continue;
    const std::string how = !WIFSIGNALED(status) ? absl::StrFormat("exit %d", WEXITSTATUS(status))
                            : WTERMSIG(status) == SIGALRM
                                ? "it hung"
                                : absl::StrFormat("signal %d", WTERMSIG(status));
    ReportFailure(flags, board.seed_of_worker[workers[pid]], how, board);
  }
}

int Main(const Flags& flags) {
  void* const shared =
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) {
    std::perror("mmap");
    return EXIT_FAILURE;
  }
  Board& board = *new (shared) Board();
  // So that a crash does not lose the end of a trace.
  if (flags.trace) std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const auto start = std::chrono::steady_clock::now();
  RunWorkers(flags, board);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  absl::PrintF("%d seeds in %.1f s, %d failed\n", board.finished.load(), elapsed.count(),
               board.failed.load());
  absl::PrintF(
      "%d requests (%d made to fail), %d resets, %d restarts, %d packets (%d retransmitted)\n",
      board.requests.load(), board.doomed.load(), board.resets.load(), board.restarts.load(),
      board.packets.load(), board.retransmissions.load());
  absl::PrintF("wraps: FSN %d, MSN %d, CSN %d, timestamp %d\n", board.fsn_wraps.load(),
               board.msn_wraps.load(), board.csn_wraps.load(), board.timestamp_wraps.load());
  for (size_t which = 0; which < kShardCaseNames.size(); ++which) {
    absl::PrintF("%s %s %d", which == 0 ? "seeds with shards:" : ",", kShardCaseNames[which],
                 board.seeds_with_shard_case[which].load());
  }
  std::puts("");
  if (board.failed > 0 || board.finished != flags.count) return EXIT_FAILURE;
  if (flags.require_wraps && (board.fsn_wraps == 0 || board.msn_wraps == 0 ||
                              board.csn_wraps == 0 || board.timestamp_wraps == 0)) {
    std::puts("one of the four never wrapped");
    return EXIT_FAILURE;
  }
  const auto never = [](const Board::Count& seeds) { return seeds == 0; };
  if (flags.require_shards && std::ranges::any_of(board.seeds_with_shard_case, never)) {
    std::puts("one of the cases with shards never happened");
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace metaroce::simulation

int main(int argc, char** argv) {
  const auto flags = metaroce::simulation::ParseFlags(argc, argv);
  if (flags) return metaroce::simulation::Main(*flags);
  std::fputs(metaroce::simulation::kUsage, stderr);
  return 2;
}
