#include "lib/core/device_state.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/random.h"
#include "base/status.h"
#include "lib/config/profiles.h"
#include "lib/core/open_provider.h"
#include "metaroce/settings.h"

namespace metaroce::internal {
namespace {

// However much keeps coming, a closing device stays for at most this many times Config::linger.
constexpr int kMaxLingers = 10;
constexpr Duration kLingerStep = std::chrono::milliseconds(1);

std::optional<uint64_t> SystemRandom() {
  uint64_t value = 0;
  if (getentropy(&value, sizeof(value)) != 0) return std::nullopt;
  return value;
}

// Open() has seen that the system's source works.
std::function<uint64_t()> RandomSource(std::optional<uint64_t> seed) {
  if (!seed) return [] { return SystemRandom().value_or(0); };
  return [random = Random(*seed)]() mutable { return random.Next(); };
}

absl::Status CheckProvider(Provider& provider) {
  const ProviderInfo& info = provider.info();
  const size_t least = transport::kMinMtu + wire::kMaxOverheadBytes;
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

DeviceState::DeviceState(Config config, std::unique_ptr<Provider> provider,
                         Environment& environment)
    : config_(std::move(config)),
      driver_(std::move(provider), config_, std::move(environment.controllers),
              std::move(environment.clock), RandomSource(environment.seed)) {
  engine().SetMemoryGuard(*memory_);
  engine().events().SetOnReady([this] { event_fd_.SetReadable(true); });
  engine().events().SetHandler(std::move(environment.on_event));
}

absl::StatusOr<std::shared_ptr<DeviceState>> DeviceState::Open(const Config& config,
                                                               Environment environment) {
  METAROCE_RETURN_IF_ERROR(Validate(config));
  const bool automatic = config.progress == Progress::kAutomatic;
  if (environment.clock && automatic) {
    return absl::InvalidArgumentError("a device with a clock of its own needs Progress::kManual");
  }
  if (!environment.seed && !SystemRandom()) {
    return absl::UnavailableError("the system gives no randomness for keys; allow getrandom()");
  }
  std::unique_ptr<Provider> provider = std::move(environment.provider);
  if (provider == nullptr) {
    METAROCE_ASSIGN_OR_RETURN(provider, OpenProvider(config));
  }
  METAROCE_RETURN_IF_ERROR(CheckProvider(*provider));
  METAROCE_ASSIGN_OR_RETURN(provider, WithCaptureAndFaults(std::move(provider), config));

  std::shared_ptr<DeviceState> self(
      new DeviceState(config, std::move(provider), environment),
      [](DeviceState* state) { state->usable() ? delete state : Abandon(state); });
  METAROCE_RETURN_IF_ERROR(self->engine().CheckController(config.transport.congestion_control));
  for (const auto& [name, profile] : config.profiles) {
    METAROCE_ASSIGN_OR_RETURN(const TransportConfig settings,
                              WithProfile(config, name, config.transport));
    METAROCE_RETURN_IF_ERROR(self->engine().CheckController(settings.congestion_control));
  }
  if (automatic) {
    METAROCE_ASSIGN_OR_RETURN(self->thread_, ProgressThread::Start(self->driver_, self->lock_));
  }
  if (self->driver_.has_real_clock()) {
    self->exit_hook_.emplace([state = self.get()] { state->Linger(); });
    if (config.stat) self->stat_server_ = StatServer::Start(*self);
  }
  return self;
}

DeviceState::~DeviceState() {
  stat_server_.reset();
  exit_hook_.reset();
  thread_.reset();
  if (driver_.has_real_clock()) Linger();
}

absl::Status DeviceState::Unusable() const {
  METAROCE_RETURN_IF_ERROR(home_.Check());
  return absl::FailedPreconditionError(
      "this thread is inside the device already; a callback or a signal handler must not call it");
}

// If our last ack was lost, the peer is about to ask again. During exit() there may still be queue
// pairs, whose memory static destructors have freed, so nothing new is taken meanwhile.
void DeviceState::Linger() {
  const Time at_latest = driver_.Now() + kMaxLingers * config_.linger;
  while (usable() && lock_.LockWithin(kExitPatience)) {
    std::unique_lock hold(lock_, std::adopt_lock);
    engine().SetDropsNewData(true);
    engine().ReleaseAcks();
    driver_.Step();
    const Time until = engine().AnyAboutToSend() ? driver_.Now() + kLingerStep
                                                 : engine().last_data() + config_.linger;
    const Duration left = std::min(at_latest, until) - driver_.Now();
    if (left <= Duration::zero()) {
      engine().SetDropsNewData(false);
      return FinishCall(/*transmit=*/false);
    }
    hold.unlock();
    std::this_thread::sleep_for(std::min(left, kLingerStep));
  }
}

}  // namespace metaroce::internal
