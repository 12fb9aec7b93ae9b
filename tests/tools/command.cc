#include "command.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "absl/strings/str_split.h"

namespace metaroce::cli {
namespace {

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::string ReadAll(const UniqueFd& fd) {
  const bool terminal = isatty(fd.get()) != 0;
  std::string text;
  std::array<char, 4096> block = {};
  while (true) {
    const ssize_t size = terminal ? read(fd.get(), block.data(), block.size())
                                  : pread(fd.get(), block.data(), block.size(), text.size());
    if (size <= 0) return text;
    text.append(block.data(), size);
  }
}

// Appending keeps two processes from overwriting each other's output.
UniqueFd OpenCapture() {
  UniqueFd fd(memfd_create("output", MFD_CLOEXEC));
  fcntl(fd.get(), F_SETFL, O_APPEND);
  return fd;
}

UniqueFd OpenTerminal() {
  UniqueFd fd(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  EXPECT_EQ(unlockpt(fd.get()), 0);
  return fd;
}

}  // namespace

std::vector<std::string> Words(const std::string& text, const std::vector<std::string>& more) {
  std::vector<std::string> words = absl::StrSplit(text, ' ', absl::SkipEmpty());
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

TemporaryDirectory::TemporaryDirectory() : path_(testing::TempDir() + "metaroce-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) std::abort();
  path_ = std::filesystem::canonical(path_);
}

TemporaryDirectory::~TemporaryDirectory() { std::filesystem::remove_all(path_); }

Command::Command(std::vector<std::string> words, const Launch& launch)
    : out_(OpenCapture()), err_(launch.terminal ? OpenTerminal() : OpenCapture()) {
  words.insert(words.begin(), launch.program);
  std::vector<std::string> variables = launch.variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view own = *variable;
    const bool replaced = std::ranges::any_of(launch.variables, [&](const std::string& given) {
      return given.starts_with(own.substr(0, own.find('=') + 1));
    });
    if (!replaced && !own.starts_with("METAROCE_")) variables.emplace_back(own);
  }
  const std::vector<char*> argv = Pointers(words);
  const std::vector<char*> envp = Pointers(variables);
  const UniqueFd err(launch.terminal ? open(ptsname(err_.get()), O_WRONLY | O_NOCTTY | O_CLOEXEC)
                                     : fcntl(err_.get(), F_DUPFD_CLOEXEC, 0));

  const pid_t pid = fork();
  // Going on would leave -1 where kill() takes it to mean every process.
  if (pid < 0) std::abort();
  pid_ = pid;
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (launch.job) setpgid(0, 0);
  dup2(out_.get(), STDOUT_FILENO);
  dup2(err.get(), STDERR_FILENO);
  execve(argv[0], argv.data(), envp.data());
  _exit(127);
}

Command::~Command() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string Command::AwaitLine(const std::string& text) {
  std::string all;
  size_t start = 0;
  const bool found = Eventually([&] {
    all = ReadAll(out_) + ReadAll(err_);
    start = all.find(text);
    return start != std::string::npos || all.find("metaroce: ") != std::string::npos;
  });
  if (!found || start == std::string::npos) {
    ADD_FAILURE() << "no \"" << text << "\" in:\n" << all;
    return "";
  }
  start += text.size();
  return all.substr(start, all.find('\n', start) - start);
}

bool Command::running() const {
  siginfo_t ended = {};
  return pid_ != 0 && waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         ended.si_pid == 0;
}

Output Command::Finish() {
  Output output;
  int status = 0;
  if (Eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; })) {
    pid_ = 0;
    output.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  output.out = ReadAll(out_);
  output.err = ReadAll(err_);
  return output;
}

void ExpectOneLineError(const Output& output, const std::string& text) {
  EXPECT_THAT(output.status, testing::AnyOf(1, 2));
  EXPECT_EQ(std::count(output.err.begin(), output.err.end(), '\n'), 1) << output.err;
  EXPECT_THAT(output.err, testing::StartsWith("metaroce: "));
  EXPECT_THAT(output.err, testing::HasSubstr(text));
}

}  // namespace metaroce::cli
