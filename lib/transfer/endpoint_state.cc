#include "lib/transfer/endpoint_state.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/add_counters.h"
#include "base/net/host_name.h"
#include "base/net/key_ids.h"
#include "base/net/loopback.h"
#include "base/net/socket.h"
#include "base/process/errors.h"
#include "base/process/thread.h"
#include "base/random.h"
#include "base/status.h"
#include "lib/config/key_file.h"
#include "lib/transfer/await.h"
#include "metaroce/settings.h"

namespace metaroce::transfer::internal {
namespace {

constexpr Duration kTimeToExpose = std::chrono::seconds(2);
constexpr Duration kFirstRetry = std::chrono::milliseconds(10);
constexpr Duration kLongestRetry = std::chrono::milliseconds(500);

// None stands for the default, which is loopback.
EndpointState::Planes PlanesOn(const SocketAddress& local) {
  if (IsLoopback(local.host) || IsUnspecified(local.host)) return {};
  return {local.HostText()};
}

// The addresses from which this host reaches the server's planes, for as many as have their own.
EndpointState::Planes PlanesToward(const Address& server, const SocketAddress& over_tcp) {
  if (AreAllLoopback(server.planes)) return {};
  EndpointState::Planes planes;
  for (const metaroce::Endpoint& plane : server.planes) {
    // Connecting a UDP socket sends nothing, but chooses its address.
    const SocketAddress theirs = {plane.host, static_cast<uint16_t>(plane.port), over_tcp.scope};
    const UniqueFd socket = OpenSocket(theirs.family(), SOCK_DGRAM);
    if (theirs.Connect(socket) != 0) break;
    std::string ours = SocketAddress::LocalOf(socket).HostText();
    if (std::ranges::find(planes, ours) != planes.end()) break;
    planes.push_back(std::move(ours));
  }
  return planes.empty() ? PlanesOn(over_tcp) : planes;
}

absl::Status NoAnswer(const Address& server, const Deadline& deadline) {
  const auto format = [](std::string* out, auto& plane) { *out += FormatIpEndpoint(plane); };
  return absl::UnavailableError(absl::StrCat(
      "no answer came from ", absl::StrJoin(server.planes, ", ", format), " ", deadline.Describe(),
      "; check that it still runs, that both ends have matching planes, and that no firewall drops "
      "UDP"));
}

}  // namespace

absl::StatusOr<std::shared_ptr<EndpointState>> EndpointState::Open(const EndpointOptions& options) {
  METAROCE_ASSIGN_OR_RETURN(Config config, options.config ? absl::StatusOr<Config>(*options.config)
                                                          : ConfigFromEnvironment());
  if (config.progress != Progress::kAutomatic) {
    return absl::InvalidArgumentError("an endpoint needs the setting progress = automatic");
  }
  METAROCE_RETURN_IF_ERROR(Validate(config));
  METAROCE_RETURN_IF_ERROR(KeepKeys(config));
  std::shared_ptr<EndpointState> state(new EndpointState(std::move(config)), DeleteAtHome());
  METAROCE_RETURN_IF_ERROR(state->Start(options));
  return state;
}

EndpointState::EndpointState(Config config)
    : config_(std::move(config)),
      shared_(
          new Shared{.home = {}, .name = absl::StrCat("process ", getpid(), " on ", HostName())},
          DeleteAtHome()) {}

absl::Status EndpointState::Start(const EndpointOptions& options) {
  if (!wakeup_.valid()) return SystemError("make an eventfd");
  METAROCE_ASSIGN_OR_RETURN(const auto hosts, SocketAddress::Resolve(options.host, 0));
  SocketAddress local = hosts.front();
  if (options.port) {
    METAROCE_ASSIGN_OR_RETURN(server_, AddressServer::Open(options.host, *options.port, config_));
    local = server_->local();
    port_ = local.port;
  }
  METAROCE_ASSIGN_OR_RETURN(first_, DeviceOn(PlanesOn(local)));
  address_ = Encode(first_->rendezvous->address());
  shared_->reachable = server_ != nullptr;
  shared_->UpdateInbox();

  METAROCE_ASSIGN_OR_RETURN(thread_,
                            StartThread("metaroce-batch", [this] { DispatchUntilStopped(); }));
  if (server_ == nullptr) return absl::OkStatus();
  return server_->Start([this](const SocketAddress& ours) -> absl::StatusOr<PublicAddress> {
    const std::lock_guard hold(shared_->mutex);
    METAROCE_ASSIGN_OR_RETURN(const OpenDevice* const open, DeviceOn(PlanesOn(ours)));
    return open->rendezvous->address();
  });
}

absl::StatusOr<EndpointState::OpenDevice*> EndpointState::DeviceOn(const Planes& by_default) {
  METAROCE_RETURN_IF_ERROR(shared_->closed);
  Config config = config_;
  if (config.planes.empty() && config.provider == "udp") config.planes = by_default;
  if (const auto known = devices_.find(config.planes); known != devices_.end())
    return &known->second;

  OpenDevice open;
  METAROCE_ASSIGN_OR_RETURN(open.device, LocalDevice::Open(config, wakeup_));
  METAROCE_ASSIGN_OR_RETURN(open.rendezvous, Rendezvous::Open(*shared_, *open.device));
  return &devices_.emplace(config.planes, std::move(open)).first->second;
}

void EndpointState::DispatchUntilStopped() {
  const Deadline start(kTimeToExpose);
  for (bool starting = true;;) {
    WaitReadable(wakeup_.fd(), starting ? start.remaining() : Duration::max());
    wakeup_.Clear();
    const std::lock_guard hold(shared_->mutex);
    if (stopped_) return;
    if (starting && start.passed()) FinishStarting();
    starting = shared_->exposures.starting();
    for (auto& [key, open] : devices_) open.device->Dispatch();
  }
}

void EndpointState::FinishStarting() {
  if (!shared_->exposures.starting()) return;
  shared_->exposures.FinishStarting();
  for (const auto& [key, connection] : shared_->connections) connection->AnswerLookups();
}

Counters EndpointState::counters() const {
  Counters total = final_counters_;
  for (const auto& [key, open] : devices_) AddCounters(open.device->device().counters(), total);
  return total;
}

absl::StatusOr<std::shared_ptr<Connection>> EndpointState::Join(const PublicAddress& server,
                                                                const std::string& name,
                                                                const SocketAddress& local,
                                                                const Deadline& deadline) {
  if (AreAllLoopback(server.device.planes) &&
      AreDifferentLoopbacks(server.loopback_id, LoopbackId())) {
    return absl::UnavailableError(
        "it is on the loopback of another host or network namespace; give it a host to be on, or "
        "name its planes, " METAROCE_NAME_THE_PLANES);
  }
  const Planes from = PlanesToward(server.device, local);
  const uint64_t nonce = SystemRandom();
  std::unique_lock hold(shared_->mutex);
  METAROCE_ASSIGN_OR_RETURN(OpenDevice* const open, DeviceOn(from));
  METAROCE_RETURN_IF_ERROR(
      MatchKeyIds("it", server.device.psp_key_ids, open->rendezvous->address().device.psp_key_ids));
  METAROCE_ASSIGN_OR_RETURN(
      std::shared_ptr<Connection> connection,
      Connection::Create(*shared_, *open->device, {nonce, Role::kClient}, name));
  if (const absl::Status status = connection->Watch(server.device); !status.ok()) {
    connection->End(absl::UnavailableError(status.message()));
  }
  // The device lasts for as long as the connection has not ended.
  const auto settled = [&] { return connection->established() || connection->ended(); };
  for (Duration pause = kFirstRetry; !settled(); pause = std::min(2 * pause, kLongestRetry)) {
    if (!connection->connected()) open->rendezvous->Request(server, nonce, *connection);
    const Deadline retry(std::min(pause, deadline.remaining()));
    if (!Await(shared_->changed, hold, retry, settled) && deadline.passed()) {
      connection->End(NoAnswer(server.device, deadline));
    }
  }
  if (!connection->established()) return connection->status();
  return connection;
}

void EndpointState::Stop(bool abort) {
  const std::lock_guard one_at_a_time(stop_mutex_);
  server_.reset();
  std::unique_lock hold(shared_->mutex);
  if (stopped_) return;
  shared_->closed = absl::FailedPreconditionError("the endpoint is closed");
  // A copy, since each removes itself as it ends.
  const auto connections = shared_->connections;
  for (const auto& [key, connection] : connections) connection->Leave(abort);
  Await(shared_->changed, hold, Deadline(kGoodbyePatience),
        [&] { return shared_->connections.empty(); });
  for (const auto& [key, connection] : connections) connection->End(shared_->closed);
  shared_->exposures.Clear();
  shared_->UpdateInbox();
  final_counters_ = counters();
  // They linger as they close, which need not hold up other threads.
  const std::map<Planes, OpenDevice> devices = std::exchange(devices_, {});
  stopped_ = true;
  hold.unlock();
  wakeup_.Signal();
  if (thread_.joinable()) thread_.join();
}

}  // namespace metaroce::transfer::internal
