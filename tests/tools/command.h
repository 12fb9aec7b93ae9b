// Runs the real `metaroce` command, as a user would.

#ifndef METAROCE_TESTS_TOOLS_COMMAND_H_
#define METAROCE_TESTS_TOOLS_COMMAND_H_

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/unique_fd.h"
#include "tests/support/waiting.h"

namespace metaroce::cli {

struct Output {
  // 128 plus the signal if one ended it, as in a shell; -1 if it is still running.
  int status = -1;
  std::string out = {};
  std::string err = {};
};

struct Launch {
  // NAME=VALUE. They replace the test's own, whose METAROCE_* variables are not passed on.
  std::vector<std::string> variables = {};
  std::string program = METAROCE_COMMAND;
  // Makes standard error a terminal. What it shows is read only at the end, so it must be little.
  bool terminal = false;
  // Gives it a process group of its own.
  bool job = false;
};

// Splits `text` at spaces, and adds `more` as they are.
std::vector<std::string> Words(const std::string& text, const std::vector<std::string>& more = {});

using test::Eventually;

// A new directory, removed with what is in it.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// A running command, which is killed if the test leaves it behind.
class Command {
 public:
  // `arguments` are split at spaces.
  explicit Command(const std::string& arguments, const Launch& launch = {})
      : Command(Words(arguments), launch) {}
  explicit Command(std::vector<std::string> words, const Launch& launch = {});
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  pid_t pid() const { return pid_; }

  // Waits for `text` on either stream, and returns the rest of its line.
  std::string AwaitLine(const std::string& text);
  // The port of a server that was given `-p 0`.
  std::string AwaitPort() { return AwaitLine("Waiting for a client on port "); }

  bool running() const;
  Output Finish();

 private:
  pid_t pid_ = 0;
  UniqueFd out_;
  UniqueFd err_;
};

inline Output RunCommand(const std::string& arguments, const Launch& launch = {}) {
  return Command(arguments, launch).Finish();
}

// Expects a failure, reported in exactly one line that contains `text`.
void ExpectOneLineError(const Output& output, const std::string& text);

}  // namespace metaroce::cli

#endif  // METAROCE_TESTS_TOOLS_COMMAND_H_
