#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/process/memory.h"
#include "base/random.h"
#include "base/status.h"
#include "lib/sim/scheduler.h"
#include "metaroce/device.h"
#include "metaroce/sim.h"
#include "providers/sim/fabric.h"
#include "providers/sim/sim_provider.h"

namespace metaroce {
namespace {

// Memory is read once for so many hosts. A device starts with about 40 KiB.
constexpr size_t kHostsPerCheck = 64;
constexpr uint64_t kDeviceBytes = 256 << 10;

absl::Status CheckRoomForHosts(const sim::Fabric& fabric) {
  if (fabric.hosts() == 0 || fabric.hosts() % kHostsPerCheck != 0) return absl::OkStatus();
  const SimOptions& options = fabric.options();
  const uint64_t leaves =
      options.hosts_per_leaf == 0 ? 0 : kHostsPerCheck / options.hosts_per_leaf + 1;
  const uint64_t bytes =
      kHostsPerCheck * kDeviceBytes + leaves * options.planes * options.spines * sizeof(sim::Link);
  const uint64_t outboxes = kHostsPerCheck * 2 * options.burst * options.max_pdu;
  const std::string what =
      absl::StrCat("growing the simulated network past ", fabric.hosts(), " hosts");
  constexpr const char* kRemedy = "simulate fewer hosts, planes or spines";
  const MemoryRoom room = RoomWithSpareHeap();
  METAROCE_RETURN_IF_ERROR(CheckMemory(room.resident, bytes, what, kRemedy));
  return CheckMemory(room.mapped, bytes + outboxes, what, kRemedy);
}

}  // namespace

struct [[gnu::visibility("hidden")]] SimNetwork::State {
  explicit State(const SimOptions& options)
      : options_status(sim::CheckOptions(options)),
        fabric(std::make_shared<sim::Fabric>(options)),
        scheduler(*fabric),
        random(options.seed) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  // Devices that outlive the network still send, and what the tap refers to may be gone by then.
  ~State() { fabric->SetTap(nullptr); }

  absl::StatusOr<Device> OpenDevice(size_t host, Config config,
                                    std::map<std::string, ControllerFactory> controllers);

  absl::Status options_status;
  std::shared_ptr<sim::Fabric> fabric;  // Shared with the hosts.
  sim::Scheduler scheduler;
  Random random;
};

SimNetwork::SimNetwork(const SimOptions& options) : state_(std::make_shared<State>(options)) {}
SimNetwork::SimNetwork(SimNetwork&&) noexcept = default;
SimNetwork& SimNetwork::operator=(SimNetwork&&) noexcept = default;
SimNetwork::~SimNetwork() = default;

absl::StatusOr<Device> SimNetwork::State::OpenDevice(
    size_t host, Config config, std::map<std::string, ControllerFactory> controllers) {
  config.provider = "sim";
  config.progress = Progress::kManual;
  Environment environment;
  environment.provider = sim::OpenProvider(fabric, host);
  // A call that sets a timer reads the clock, even if it sends nothing.
  environment.clock = [fabric = fabric, host] {
    fabric->Wake(host);
    return fabric->now();
  };
  environment.controllers = std::move(controllers);
  environment.seed = random.Next();
  METAROCE_ASSIGN_OR_RETURN(Device device, Device::Open(config, std::move(environment)));
  scheduler.SetDriver(host, internal::WeakProgress(device));
  return device;
}

absl::StatusOr<Device> SimNetwork::AddDevice(Config config,
                                             std::map<std::string, ControllerFactory> controllers) {
  METAROCE_RETURN_IF_ERROR(state_->options_status);
  METAROCE_RETURN_IF_ERROR(CheckRoomForHosts(*state_->fabric));
  return state_->OpenDevice(state_->fabric->AddHost(), std::move(config), std::move(controllers));
}

absl::StatusOr<Device> SimNetwork::ReopenDevice(
    size_t host, Config config, std::map<std::string, ControllerFactory> controllers) {
  if (!state_->fabric->Reopen(host)) {
    return absl::FailedPreconditionError(
        absl::StrCat("there is no host ", host, ", or a handle still keeps its device open"));
  }
  return state_->OpenDevice(host, std::move(config), std::move(controllers));
}

void SimNetwork::SetProgram(size_t host, std::function<void()> program) {
  if (host < state_->fabric->hosts()) state_->scheduler.SetProgram(host, std::move(program));
}

std::unique_ptr<Provider> SimNetwork::AddHost() {
  return sim::OpenProvider(state_->fabric, state_->fabric->AddHost());
}

void SimNetwork::SetTap(std::function<void(SimPacket&)> tap) {
  state_->fabric->SetTap(std::move(tap));
}

void SimNetwork::SetPaused(size_t host, bool paused) {
  if (host < state_->fabric->hosts()) state_->fabric->SetPaused(host, paused);
}

absl::Status SimNetwork::ChangeLinks(const SimLinks& links, const SimLinkChange& change) {
  return state_->fabric->ChangeLinks(links, change);
}

double SimNetwork::WorkingGbps(const SimLinks& links) const {
  return state_->fabric->WorkingGbps(links);
}

SimStatistics SimNetwork::statistics() const { return state_->fabric->statistics(); }

std::array<size_t, kMaxPlanes> SimNetwork::TakePeakQueueBytes() {
  return state_->fabric->TakePeakQueueBytes();
}

bool SimNetwork::RunUntil(const std::function<bool()>& done, Duration limit) {
  return state_->scheduler.RunUntil(done, limit);
}

void SimNetwork::RunFor(Duration duration) {
  RunUntil([] { return false; }, duration);
}

Time SimNetwork::now() const { return state_->fabric->now(); }

}  // namespace metaroce
