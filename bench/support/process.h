// The second process of a benchmark that runs both ends on one host.

#ifndef METAROCE_BENCH_SUPPORT_PROCESS_H_
#define METAROCE_BENCH_SUPPORT_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/time.h"

namespace metaroce::bench {

// Where the two ends may run. An end with no CPUs is left to the scheduler.
struct Cpus {
  std::vector<int> client = {};
  std::vector<int> server = {};
};

// Gives each end half of the CPUs that this process may use. Left alone, the scheduler tends to put
// two processes that wake each other on one core, where each spins while the other waits. Halves
// rather than single CPUs let runs that start together spread out.
Cpus SplitCpus();

// Reads the flag --cpus: "A,B" or "none". Without it, two ends that both run here get SplitCpus().
absl::StatusOr<Cpus> ReadCpus(const std::optional<std::string>& flag, bool client_here,
                              bool server_here);

// Pins the calling thread, and so the threads that it starts later.
absl::Status PinTo(const std::vector<int>& cpus);

// A forked process, which is killed when this object or the process that holds it goes away.
class ChildProcess {
 public:
  // The child exits with what `body` returns. The caller must have no other thread.
  static absl::StatusOr<ChildProcess> Start(const std::function<int()>& body);

  ChildProcess(ChildProcess&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
  ChildProcess& operator=(ChildProcess&& other) noexcept {
    std::swap(pid_, other.pid_);
    return *this;
  }
  ~ChildProcess();

  // OK if it exits with 0 in time. Aborted if a signal ended it. Call it once.
  absl::Status Join(Duration timeout);

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_SUPPORT_PROCESS_H_
