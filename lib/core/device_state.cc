#include "lib/core/device_state.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/net/ip_address.h"
#include "base/net/loopback.h"
#include "base/process/cores.h"
#include "base/process/log.h"
#include "base/process/process_lock.h"
#include "base/random.h"
#include "base/status.h"
#include "lib/config/key_file.h"
#include "lib/config/profiles.h"
#include "lib/core/open_provider.h"
#include "metaroce/settings.h"

namespace metaroce::internal {
namespace {

// A verbs program may open a device for each connection.
constinit PerProcess<KnownPlanes> planes_known_to_process;

// However much keeps coming, a closing device stays for at most this many times LingerOf().
constexpr int kMaxLingers = 10;
constexpr Duration kLingerStep = std::chrono::milliseconds(1);

// A far peer that misses our last ack resends after up to two round trips, and a queue adds more.
Duration LingerOf(const Config& config, const transport::Engine& engine) {
  return config.linger == Duration::zero() ? config.linger
                                           : config.linger + 3 * engine.LongestRoundTrip();
}

std::optional<uint64_t> SystemRandom() {
  uint64_t value = 0;
  if (getentropy(&value, sizeof(value)) != 0) return std::nullopt;
  return value;
}

// Open() has seen that the system's source works.
std::function<uint64_t()> RandomSource(std::optional<uint64_t> seed) {
  if (!seed) return [] { return SystemRandom().value_or(0); };
  return [random = std::make_shared<Random>(*seed), mutex = std::make_shared<std::mutex>()] {
    const std::lock_guard hold(*mutex);
    return random->Next();
  };
}

// What `threads = 0` stands for. The limit leaves UDP ports for the host's other processes.
uint32_t DefaultThreads() {
  return std::min<size_t>({AllowedCpus(getpid()).size(), CpuQuota().value_or(SIZE_MAX), 16});
}

// A simulation must repeat on any machine, so it does not count the cores.
uint32_t ShardLimit(const Config& config, const ProviderInfo& info, bool real_clock) {
  uint32_t threads = config.threads;
  if (threads == 0) threads = real_clock ? DefaultThreads() : 1;
  return std::clamp(info.max_shards, 1U, threads);
}

std::optional<uint32_t> LoopbackOf(const ProviderInfo& info) {
  const auto on_loopback = [](const Endpoint& plane) { return IsLoopback(plane.host); };
  if (info.name != "udp" || std::ranges::none_of(info.planes, on_loopback)) return std::nullopt;
  return LoopbackId();
}

absl::Status CheckProvider(Provider& provider) {
  const ProviderInfo& info = provider.info();
  const size_t least = wire::kMinMtu + wire::kMaxOverheadBytes;
  if (info.max_pdu < least) {
    return absl::FailedPreconditionError(
        absl::StrFormat("a plane carries only %d bytes a packet, and %d are needed; raise its MTU",
                        info.max_pdu, least));
  }
  if (info.planes.empty() || info.planes.size() > kMaxPlanes || info.entropy_values == 0 ||
      info.burst_datagrams == 0 || info.burst_bytes < info.max_pdu ||
      !provider.outbox().HasRoom(info.burst_datagrams, info.burst_bytes) ||
      info.min_pdu > wire::MostMinBytes(info.has_mcrc)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the provider '%s' declares values outside those that provider.h allows", info.name));
  }
  return absl::OkStatus();
}

}  // namespace

DeviceState::DeviceState(Config config, Environment environment)
    : config_(std::move(config)),
      clock_(std::move(environment.clock)),
      random_(RandomSource(environment.seed)),
      controllers_(std::move(environment.controllers)),
      first_provider_(std::move(environment.provider)),
      events_(*this, std::move(environment.on_event)),
      shards_(*this, config_.progress == Progress::kAutomatic,
              [this](size_t index) { return MakeShard(index); }) {}

absl::StatusOr<std::shared_ptr<DeviceState>> DeviceState::Open(Config config,
                                                               Environment environment) {
  METAROCE_RETURN_IF_ERROR(Validate(config));
  METAROCE_RETURN_IF_ERROR(KeepKeys(config));
  ReadLogLevel();
  if (environment.clock && config.progress == Progress::kAutomatic) {
    return absl::InvalidArgumentError("a device with a clock of its own needs Progress::kManual");
  }
  if (!environment.seed && !SystemRandom()) {
    return absl::UnavailableError("the system gives no randomness for keys; allow getrandom()");
  }
  std::unique_ptr<Provider> provider = std::move(environment.provider);
  std::string provider_name = provider != nullptr ? provider->info().name : config.provider;
  if (provider == nullptr) {
    METAROCE_ASSIGN_OR_RETURN(provider, OpenProvider(config));
  }
  METAROCE_RETURN_IF_ERROR(CheckProvider(*provider));
  const uint32_t limit = ShardLimit(config, provider->info(), !environment.clock);
  METAROCE_ASSIGN_OR_RETURN(environment.provider, WithWrappers(std::move(provider), config));
  METAROCE_RETURN_IF_ERROR(CheckProvider(*environment.provider));

  std::shared_ptr<DeviceState> self(
      new DeviceState(config, std::move(environment)),
      [](DeviceState* state) { state->usable() ? delete state : Abandon(state); });
  self->provider_name_ = std::move(provider_name);
  METAROCE_RETURN_IF_ERROR(self->shards_.Open(limit));
  METAROCE_RETURN_IF_ERROR(self->CheckControllers());
  self->opened_ = self->shards_.first().driver().Now();
  if (self->has_real_clock()) {
    self->exit_hook_.emplace([state = self.get()] { state->Linger(); });
    if (config.stat) self->stat_server_ = StatServer::Start(*self);
  }
  return self;
}

DeviceState::~DeviceState() {
  stat_server_.reset();
  exit_hook_.reset();
  for (const auto& shard : shards_.all()) shard->StopThread();
  if (has_real_clock()) Linger();
}

absl::StatusOr<std::unique_ptr<Shard>> DeviceState::MakeShard(size_t index) {
  std::unique_ptr<Provider> provider = std::move(first_provider_);
  if (index > 0) {
    METAROCE_ASSIGN_OR_RETURN(provider, shards_.first().driver().provider().OpenShard());
    METAROCE_RETURN_IF_ERROR(CheckProvider(*provider));
  }
  std::unique_ptr<DeviceMemory> memory =
      index > 0 ? shards_.first().memory().MakeForShard() : DeviceMemory::Make();
  KnownPlanes* const known = clock_ ? &simulated_planes_ : &planes_known_to_process.Get();
  const transport::EngineEnvironment environment = {
      .shard = index,
      .link_queues = link_queues_,
      .receive_load = receive_load_,
      .controllers = controllers_,
      .random = random_,
      .keys = regions_,
      .memory_guard = memory.get(),
      .on_event = [this](AsyncEvent event) { events_.Push(std::move(event)); },
      .sending_shards =
          [this](const transport::PeerIdentity& peer) { return peer_senders_.Of(peer); },
      .remember_planes = [known](std::span<const Endpoint> all) { known->Remember(all); },
      .known_planes = [known](const Endpoint& peer) { return known->Of(peer); },
      // The faults of a simulation are put there on purpose.
      .warn = [level = clock_ ? LogLevel::kInfo : LogLevel::kError](
                  const std::string& text) { Log(level, "%s", text.c_str()); },
      .forward =
          [this](uint8_t instance, const Datagram& datagram) {
            Shard* const shard = shards_.WithInstance(instance);
            if (shard != nullptr) shard->Deliver(datagram);
            return shard != nullptr;
          },
      .loopback = LoopbackOf(provider->info())};
  return std::make_unique<Shard>(*this, config_, std::move(provider), std::move(memory), clock_,
                                 environment);
}

absl::Status DeviceState::CheckControllers() {
  const transport::Engine& engine = shards_.first().engine();
  METAROCE_RETURN_IF_ERROR(engine.CheckController(config_.transport.congestion_control));
  for (const auto& [name, profile] : config_.profiles) {
    METAROCE_ASSIGN_OR_RETURN(const TransportConfig settings,
                              WithProfile(config_, name, config_.transport));
    METAROCE_RETURN_IF_ERROR(engine.CheckController(settings.congestion_control));
  }
  return absl::OkStatus();
}

// Without threads, a program that polls one queue counts on that to drive all its QPs. A program's
// own controllers may share data with no lock.
bool DeviceState::spreads_queues() const {
  return config_.progress == Progress::kAutomatic && controllers_.empty();
}

absl::Status DeviceState::Unusable() const {
  METAROCE_RETURN_IF_ERROR(home_.Check());
  return absl::FailedPreconditionError(
      "this thread is inside the device already; a callback or a signal handler must not call it");
}

// If our last ack was lost, the peer is about to ask again. During exit() there may still be queue
// pairs, whose memory static destructors have freed, so nothing new is taken meanwhile.
void DeviceState::Linger() {
  if (home_.inherited()) return;
  // exit() was called from a callback or a signal handler. This thread's own shard has stopped for
  // good, in the middle of a step, and the others must not go on using memory either.
  if (!usable()) {
    for (const auto& shard : shards_.all()) shard->lock().LockFromInside();
    return;
  }
  // It stops at a shard whose lock it cannot get, and returns false.
  const auto visit_all = [&](auto visit) {
    return std::ranges::all_of(shards_.all(), [&](const std::unique_ptr<Shard>& shard) {
      if (!shard->lock().LockWithin(kExitPatience)) return false;
      const std::lock_guard hold(shard->lock(), std::adopt_lock);
      visit(*shard);
      return true;
    });
  };
  // A thread that is stuck in a callback would hold up a callback from any other shard too.
  const bool visited = visit_all([](Shard& shard) {
    shard.engine().SetDropsNewData(true);
    shard.engine().WaivePacing();
  });
  if (!visited) return;

  const auto now = std::chrono::steady_clock::now;
  const Time began = now();
  while (true) {
    Time until = {};
    Time at_latest = began;
    const bool stepped = visit_all([&](Shard& shard) {
      transport::Engine& engine = shard.engine();
      engine.ReleaseAcks();
      shard.driver().Step();
      const Duration linger = LingerOf(config_, engine);
      at_latest = std::max(at_latest, began + kMaxLingers * linger);
      const bool sending = engine.AnyAboutToSend() || shard.driver().provider().HoldsDatagrams();
      until = std::max(until, sending ? now() + kLingerStep : engine.last_data() + linger);
    });
    if (!stepped) return;
    const Duration left = std::min(at_latest, until) - now();
    if (left <= Duration::zero()) break;
    std::this_thread::sleep_for(std::min(left, kLingerStep));
  }
  visit_all([](Shard& shard) {
    shard.engine().SetDropsNewData(false);
    shard.FinishCall(/*transmit=*/false);
  });
}

}  // namespace metaroce::internal
