#include "tests/lib/adapters/gloo/ranks.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/file_store.h"
#include "gtest/gtest.h"
#include "lib/adapters/gloo/store.h"
#include "providers/udp/udp_provider.h"
#include "providers/wrappers/wrapper.h"

namespace metaroce::gloo_test {
namespace {

class CuttableProvider final : public ProviderWrapper {
 public:
  CuttableProvider(std::unique_ptr<Provider> udp, const std::atomic<bool>& cut, bool spared)
      : ProviderWrapper(std::move(udp)), cut_(cut), spared_(spared) {}

  absl::StatusOr<std::unique_ptr<Provider>> OpenShard() override {
    return std::make_unique<CuttableProvider>(inner().OpenShard().value(), cut_, false);
  }
  void Send(Time now, std::span<const Datagram> all) override {
    if (spared_ || !cut_) inner().Send(now, all);
  }
  std::span<const Datagram> Receive(Time now) override { return inner().Receive(now); }

 private:
  const std::atomic<bool>& cut_;
  const bool spared_;
};

void RunRank(const Job& job, Rank rank, const std::function<void(Rank&)>& body) {
  SCOPED_TRACE("rank " + std::to_string(rank.number));
  try {
    rank.device = job.open ? job.open(rank.number) : CreateGlooDevice(job.config);
    auto context = std::make_shared<::gloo::rendezvous::Context>(rank.number, job.ranks);
    context->setTimeout(kPatience);
    const GlooStore store = std::make_shared<::gloo::rendezvous::FileStore>(rank.directory);
    context->connectFullMesh(AsArgument(store), rank.device);
    rank.context = std::move(context);
    body(rank);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

}  // namespace

void Rank::Announce(const std::string& event) const {
  ::gloo::rendezvous::FileStore(directory).set(event, {'!'});
}

void Rank::Await(const std::string& event) const {
  ::gloo::rendezvous::FileStore(directory).wait({event}, kPatience);
}

uint64_t Rank::bytes_received() const {
  uint64_t bytes = 0;
  for (const PlaneCounters& plane : counters().planes) bytes += plane.bytes_received;
  return bytes;
}

void RunJob(const Job& job, const std::function<void(Rank&)>& body) {
  std::string directory = testing::TempDir() + "gloo-XXXXXX";
  ASSERT_NE(mkdtemp(directory.data()), nullptr);
  std::fflush(nullptr);
  std::vector<pid_t> processes;
  for (int number = 0; number < job.ranks; ++number) {
    processes.push_back(fork());
    ASSERT_GE(processes.back(), 0);
    if (processes.back() > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    RunRank(job, {.number = number, .directory = directory}, body);
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  for (int number = 0; number < job.ranks; ++number) {
    int status = -1;
    waitpid(processes[number], &status, 0);
    EXPECT_EQ(status, number == job.victim ? SIGKILL : 0) << "rank " << number;
  }
  std::filesystem::remove_all(directory);
}

DevicePtr CreateCuttableDevice(const std::atomic<bool>& cut, const Config& config, Cut which) {
  auto provider = std::make_unique<CuttableProvider>(OpenUdpProvider(config).value(), cut,
                                                     which == Cut::kFurtherShards);
  return CreateGlooDevice(Device::Open(config, {.provider = std::move(provider)}).value());
}

std::string IoErrorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const ::gloo::IoException& error) {
    return error.what();
  }
  return "";
}

}  // namespace metaroce::gloo_test
