#include "bench/support/process.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/process/cores.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/command/subcommand.h"

namespace metaroce::bench {
namespace {

// "0-3, 8".
std::string Describe(const std::vector<int>& cpus) {
  std::string text;
  for (size_t i = 0; i < cpus.size(); ++i) {
    const int first = cpus[i];
    while (i + 1 < cpus.size() && cpus[i + 1] == cpus[i] + 1) ++i;
    absl::StrAppend(&text, text.empty() ? "" : ", ", first);
    if (cpus[i] > first) absl::StrAppend(&text, "-", cpus[i]);
  }
  return text;
}

absl::Status CheckCpu(int cpu) {
  const std::vector<int> allowed = AllowedCpus();
  if (std::binary_search(allowed.begin(), allowed.end(), cpu)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("CPU ", cpu, " is not available; choose from ", Describe(allowed)));
}

}  // namespace

Cpus SplitCpus() {
  const std::vector<int> cpus = AllowedCpus();
  if (cpus.size() < 2) return {};
  const auto middle = cpus.begin() + std::ssize(cpus) / 2;
  return {.client = {cpus.begin(), middle}, .server = {middle, cpus.end()}};
}

absl::StatusOr<Cpus> ReadCpus(const std::optional<std::string>& flag, bool client_here,
                              bool server_here) {
  if (!flag) return client_here && server_here ? SplitCpus() : Cpus();
  if (CanonicalName(*flag) == "none") return Cpus();
  const std::vector<std::string> parts = SplitList(*flag);
  int client = 0;
  int server = 0;
  if (parts.size() != 2 || !absl::SimpleAtoi(parts[0], &client) ||
      !absl::SimpleAtoi(parts[1], &server)) {
    return cli::Takes("--cpus", "the client's CPU and the server's, such as 0,1, or none", *flag);
  }
  if (client_here) METAROCE_RETURN_IF_ERROR(CheckCpu(client));
  if (server_here) METAROCE_RETURN_IF_ERROR(CheckCpu(server));
  return Cpus{.client = {client}, .server = {server}};
}

absl::Status PinTo(const std::vector<int>& cpus) {
  if (cpus.empty()) return absl::OkStatus();
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof(set), &set) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot run on CPU ", Describe(cpus)));
}

absl::StatusOr<ChildProcess> ChildProcess::Start(const std::function<int()>& body) {
  // Otherwise both processes would print what is buffered.
  std::fflush(nullptr);
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return absl::ErrnoToStatus(errno, "cannot start a second process");
  if (pid > 0) return ChildProcess(pid);

  // The parent may have died before the request took effect.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(EXIT_FAILURE);
  // Not _exit(), so that a leak checker sees this process too.
  std::exit(body());  // NOLINT(concurrency-mt-unsafe): the body's threads have ended.
}

ChildProcess::~ChildProcess() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

absl::Status ChildProcess::Join(Duration timeout) {
  const std::string name = absl::StrCat("process ", pid_);
  const Time deadline = Now() + timeout;
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    if (Now() > deadline) return absl::DeadlineExceededError(absl::StrCat(name, " did not exit"));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  pid_ = 0;
  if (WIFSIGNALED(status)) {
    return absl::AbortedError(absl::StrCat(name, " was killed by signal ", WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) == 0) return absl::OkStatus();
  return absl::UnknownError(absl::StrCat(name, " exited with status ", WEXITSTATUS(status)));
}

}  // namespace metaroce::bench
