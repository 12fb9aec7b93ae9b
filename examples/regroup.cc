// Four processes all-reduce through Gloo. One is killed, and the others regroup and carry on.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "gloo/allreduce.h"
#include "gloo/math.h"
#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/file_store.h"
#include "gloo/rendezvous/prefix_store.h"
#include "metaroce/gloo.h"

namespace {

constexpr int kWorkers = 4;
constexpr int kSteps = 6;
constexpr int kVictim = 2;
constexpr int kFatalStep = 3;

using Members = std::vector<int>;
using Store = std::shared_ptr<gloo::rendezvous::Store>;

// Gloo takes a store by shared_ptr since 2025, and by reference before.
#ifdef GLOO_SHARED_STORE
Store Pass(const Store& store) { return store; }
#else
gloo::rendezvous::Store& Pass(const Store& store) { return *store; }
#endif

// Each generation of the group meets under keys of its own.
std::shared_ptr<gloo::Context> Join(const Store& store, int generation,
                                    std::shared_ptr<gloo::transport::Device> device,
                                    const Members& members, int worker) {
  const auto rank = std::find(members.begin(), members.end(), worker) - members.begin();
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, members.size());
  const Store keys =
      std::make_shared<gloo::rendezvous::PrefixStore>(std::to_string(generation), Pass(store));
  context->connectFullMesh(Pass(keys), device);
  return context;
}

int Sum(const std::shared_ptr<gloo::Context>& context, int value) {
  std::vector<int> values(1 << 16, value);
  gloo::AllreduceOptions options(context);
  options.setOutput(values.data(), values.size());
  options.setReduceFunction(
      static_cast<void (*)(void*, const void*, const void*, size_t)>(&gloo::sum<int>));
  gloo::allreduce(options);
  return values.back();
}

// The launcher says who is left, since ranks that each judged for themselves might disagree.
Members Survivors(const Store& store, int generation) {
  const std::vector<char> workers = store->get("members of " + std::to_string(generation));
  return {workers.begin(), workers.end()};
}

int Work(const std::string& directory, int worker) {
  const Store store = std::make_shared<gloo::rendezvous::FileStore>(directory);
  const auto device = metaroce::CreateGlooDevice();  // The one line that chooses MetaRoCE.
  int generation = 0;
  Members members = Survivors(store, generation);
  auto context = Join(store, generation, device, members, worker);

  for (int step = 0; step < kSteps;) {
    if (worker == kVictim && step == kFatalStep) raise(SIGKILL);
    try {
      const int sum = Sum(context, worker);
      if (sum != std::accumulate(members.begin(), members.end(), 0)) return 1;
      if (context->rank == 0)
        std::printf("step %d: %d ranks sum to %d\n", step, context->size, sum);
      ++step;
    } catch (const gloo::IoException& error) {
      std::printf("worker %d: %s\n", worker, error.what());
      members = Survivors(store, ++generation);
      context = Join(store, generation, device, members, worker);
      // Some may have finished the step that failed for others. A real job loads a checkpoint here.
      step = Sum(context, context->rank == 0 ? step : 0);
    }
  }
  return metaroce::GlooCounters(*device).data_packets_received > 0 ? 0 : 1;
}

// Returns how many workers finished.
int Launch(const std::string& directory) {
  gloo::rendezvous::FileStore store(directory);
  std::vector<char> members(kWorkers);
  std::iota(members.begin(), members.end(), 0);
  store.set("members of 0", members);

  std::vector<pid_t> processes;
  for (int worker = 0; worker < kWorkers; ++worker) {
    processes.push_back(fork());
    if (processes.back() == 0) std::exit(Work(directory, worker));
  }
  int finished = 0;
  int generation = 0;
  int status = 0;
  for (pid_t ended = 0; (ended = wait(&status)) > 0;) {
    if (status == 0) {
      ++finished;
      continue;
    }
    std::erase(members, std::find(processes.begin(), processes.end(), ended) - processes.begin());
    store.set("members of " + std::to_string(++generation), members);
  }
  return finished;
}

}  // namespace

int main() {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  std::string directory = std::filesystem::temp_directory_path() / "regroup-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) {
    std::perror(directory.c_str());
    return 1;
  }
  const int finished = Launch(directory);
  std::filesystem::remove_all(directory);
  std::printf("%d of %d workers finished\n", finished, kWorkers);
  return finished == kWorkers - 1 ? 0 : 1;
}
