#include "tools/run/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/process/errors.h"
#include "base/unique_fd.h"

namespace metaroce::run {
namespace {

// Lets one blocked signal act on this process.
void RaiseUnblocked(int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &one, nullptr);
  sigprocmask(SIG_BLOCK, &one, nullptr);
}

}  // namespace

Supervisor::Supervisor() {
  sigfillset(&blocked_);
  sigprocmask(SIG_BLOCK, &blocked_, &old_mask_);
  // While it is ignored, the kernel discards a child's status.
  old_on_child_ = std::signal(SIGCHLD, SIG_DFL);
}

absl::Status Supervisor::Start(std::vector<std::string> words) {
  const std::string failure = absl::StrCat("cannot run \"", words.front(), "\"");
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  // A successful exec closes the pipe, and a failed one sends its errno.
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoStatus(errno, failure);
  const UniqueFd errors(ends[0]);
  {
    const UniqueFd childs_end(ends[1]);
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child < 0) return ErrnoStatus(errno, failure);
    if (child == 0) BecomeProgram(parent, argv.data(), childs_end.get());
    child_ = child;
  }
  int error = 0;
  if (read(errors.get(), &error, sizeof(error)) != sizeof(error)) return absl::OkStatus();
  waitpid(child_, nullptr, 0);
  return ErrnoStatus(error, failure);
}

void Supervisor::BecomeProgram(pid_t parent, char** argv, int errors) const {
  // SIGKILL cannot be forwarded. The parent may have died before the request took effect.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);
  std::signal(SIGCHLD, old_on_child_);
  sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
  execvp(argv[0], argv);
  const int error = errno;
  [[maybe_unused]] const ssize_t written = write(errors, &error, sizeof(error));
  _exit(EXIT_FAILURE);
}

int Supervisor::Wait(absl::FunctionRef<void(int signal)> before_forwarding) const {
  int status = 0;
  while (waitpid(child_, &status, WNOHANG) == 0) {
    siginfo_t signal = {};
    const int number = sigwaitinfo(&blocked_, &signal);
    if (number < 0 || number == SIGCHLD) continue;
    before_forwarding(number);
    Forward(signal);
    // A shell watches this process to learn that the job has stopped.
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) RaiseUnblocked(number);
  }
  return status;
}

void Supervisor::Forward(const siginfo_t& signal) const {
  const int number = signal.si_signo;
  if (signal.si_code == SI_KERNEL) {
    // A terminal signals the whole process group, so the program has its own copy. Only a hangup
    // comes to the session's leader alone, and an inherited timer to its owner.
    const bool hangup = (number == SIGHUP || number == SIGCONT) && getsid(0) == getpid();
    if (!hangup && number != SIGALRM) return;
  } else if (signal.si_pid == child_) {
    return;
  }
  kill(child_, number);
}

int EndAs(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  // Our core dump would overwrite the program's.
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(signal, SIG_DFL);
  RaiseUnblocked(signal);
  // The first process of a container cannot be killed from within.
  return 128 + signal;
}

}  // namespace metaroce::run
