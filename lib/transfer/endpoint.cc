#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/transfer/endpoint_state.h"
#include "metaroce/transfer.h"

namespace metaroce::transfer {
namespace {

using internal::Connection;
using internal::Shared;

absl::StatusOr<std::unique_lock<std::mutex>> LockOpen(Shared& shared) {
  METAROCE_RETURN_IF_ERROR(shared.home.Check());
  std::unique_lock hold(shared.mutex);
  METAROCE_RETURN_IF_ERROR(shared.closed);
  return hold;
}

void TellPeersGone(Shared& shared, std::string_view name, bool replaced) {
  for (const auto& [key, connection] : shared.connections) connection->OnBufferGone(name, replaced);
}

}  // namespace

absl::StatusOr<Endpoint> Endpoint::Open(const EndpointOptions& options) {
  METAROCE_ASSIGN_OR_RETURN(auto state, internal::EndpointState::Open(options));
  return Endpoint(std::move(state));
}

Endpoint& Endpoint::operator=(Endpoint&& other) noexcept {
  const Endpoint earlier(std::exchange(state_, std::move(other.state_)));
  return *this;
}

Endpoint::~Endpoint() {
  if (state_ != nullptr) Close();
}

absl::Status Endpoint::Expose(std::string_view name, Memory memory, const ExposeOptions& options) {
  Shared& shared = *state_->shared();
  METAROCE_ASSIGN_OR_RETURN(const auto hold, LockOpen(shared));
  METAROCE_ASSIGN_OR_RETURN(
      const bool replaced,
      shared.exposures.Add(name, std::move(memory), options.writable, state_->first_device()));
  if (replaced) TellPeersGone(shared, name, /*replaced=*/true);
  for (const auto& [key, connection] : shared.connections) connection->AnswerLookups();
  return absl::OkStatus();
}

absl::Status Endpoint::Withdraw(std::string_view name) {
  Shared& shared = *state_->shared();
  METAROCE_ASSIGN_OR_RETURN(const auto hold, LockOpen(shared));
  METAROCE_RETURN_IF_ERROR(shared.exposures.Remove(name));
  TellPeersGone(shared, name, /*replaced=*/false);
  state_->FinishStarting();
  return absl::OkStatus();
}

std::vector<BufferInfo> Endpoint::buffers() const {
  const auto hold = LockOpen(*state_->shared());
  return hold.ok() ? state_->shared()->exposures.List() : std::vector<BufferInfo>();
}

absl::StatusOr<Peer> Endpoint::Connect(std::string_view host_and_port, Duration timeout) {
  METAROCE_RETURN_IF_ERROR(LockOpen(*state_->shared()).status());
  const Deadline deadline(timeout);
  METAROCE_ASSIGN_OR_RETURN(const auto fetched,
                            internal::FetchAddress(host_and_port, state_->config(), deadline));
  const std::string name(Trim(ToAbsl(host_and_port)));
  auto connection = state_->Join(fetched.server, name, fetched.local, deadline);
  if (!connection.ok()) return From("cannot connect to " + name, connection.status());
  return Peer(state_->shared(), *std::move(connection));
}

absl::StatusOr<Peer> Endpoint::Join(std::string_view address, Duration timeout) {
  METAROCE_RETURN_IF_ERROR(LockOpen(*state_->shared()).status());
  const absl::StatusOr<internal::Control> decoded = internal::Decode(address);
  const auto* server = decoded.ok() ? std::get_if<internal::PublicAddress>(&*decoded) : nullptr;
  if (server == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot join by an address of ", address.size(),
                     " bytes: ", decoded.ok() ? "it is damaged" : decoded.status().message()));
  }
  const std::string name = Printable(server->name);
  auto connection = state_->Join(*server, name, {}, Deadline(timeout));
  if (!connection.ok()) return From("cannot join " + name, connection.status());
  return Peer(state_->shared(), *std::move(connection));
}

std::string Endpoint::address() {
  Shared& shared = *state_->shared();
  if (const auto hold = LockOpen(shared); hold.ok()) {
    shared.reachable = true;
    shared.UpdateInbox();
  }
  return state_->address();
}

std::optional<uint16_t> Endpoint::port() const { return state_->port(); }

std::vector<Peer> Endpoint::peers() const {
  std::vector<Peer> peers;
  const auto hold = LockOpen(*state_->shared());
  if (!hold.ok()) return peers;
  for (const auto& [key, connection] : state_->shared()->connections) {
    if (connection->established() && connection->status().ok()) {
      peers.push_back(Peer(state_->shared(), connection));
    }
  }
  return peers;
}

absl::StatusOr<Message> Endpoint::Wait(Duration timeout) {
  Shared& shared = *state_->shared();
  METAROCE_RETURN_IF_ERROR(shared.home.Check());
  std::unique_lock hold(shared.mutex);
  state_->FinishStarting();
  METAROCE_RETURN_IF_ERROR(shared.inbox.AwaitEntry(hold, Deadline(timeout)));
  const bool was_full = shared.inbox.full();
  internal::Inbox::Entry entry = shared.inbox.Take();
  if (was_full && !shared.inbox.full()) {
    for (const auto& [key, connection] : shared.connections) connection->OnInboxRoom();
  }
  return Message{Peer(state_->shared(), std::move(entry.from)), std::move(entry.data)};
}

void Endpoint::OnMessage(std::function<void()> callback) {
  Shared& shared = *state_->shared();
  if (shared.home.inherited()) return callback();
  const std::lock_guard hold(shared.mutex);
  state_->FinishStarting();
  shared.inbox.OnReady(std::move(callback));
}

void Endpoint::Close(Duration timeout) {
  if (state_->shared()->home.inherited()) return;
  const Deadline deadline(timeout);
  std::vector<Batch> flushes;
  for (const Peer& peer : peers()) flushes.push_back(peer.WhenFlushed());
  for (const Batch& flush : flushes) flush.Wait(deadline.remaining()).IgnoreError();
  state_->Stop(/*abort=*/false);
}

void Endpoint::Abort() {
  if (!state_->shared()->home.inherited()) state_->Stop(/*abort=*/true);
}

Counters Endpoint::counters() const {
  if (state_->shared()->home.inherited()) return {};
  const std::lock_guard hold(state_->shared()->mutex);
  return state_->counters();
}

}  // namespace metaroce::transfer
