// Runs a program as a child, while this process stands in for it: signals sent here reach the
// program, and this process stops and ends as the program does.

#ifndef METAROCE_TOOLS_RUN_SUPERVISOR_H_
#define METAROCE_TOOLS_RUN_SUPERVISOR_H_

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace metaroce::run {

class Supervisor {
 public:
  // Blocks signals for the rest of the process's life, so that none cuts its cleaning up short.
  // There must be no other thread.
  Supervisor();

  // The program is looked up on PATH, and inherits the descriptors, environment and process group.
  // NotFound if there is no such program.
  absl::Status Start(std::vector<std::string> words);

  // Forwards signals until the program ends, and returns its status as waitpid() gives it.
  int Wait(absl::FunctionRef<void(int signal)> before_forwarding) const;

 private:
  [[noreturn]] void BecomeProgram(pid_t parent, char** argv, int errors) const;
  void Forward(const siginfo_t& signal) const;

  sigset_t blocked_ = {};
  // As this process inherited them, and the program must.
  sigset_t old_mask_ = {};
  sighandler_t old_on_child_ = SIG_DFL;
  pid_t child_ = 0;
};

// Dies of the signal in `wait_status`, or else returns the exit status in it.
int EndAs(int wait_status);

}  // namespace metaroce::run

#endif  // METAROCE_TOOLS_RUN_SUPERVISOR_H_
