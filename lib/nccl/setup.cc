#include "lib/nccl/setup.h"

#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace metaroce::nccl {
namespace {

constexpr Duration kDoorTimeout = std::chrono::seconds(4);

absl::Status SetupFailure(const absl::Status& cause) {
  return absl::AbortedError(
      absl::StrCat(cause.message(),
                   ". The peer may have ended; if it is on another host, set METAROCE_PLANES on "
                   "both and let TCP through on those planes"));
}

absl::StatusOr<Channel> Knock(const Handle& handle, const std::string& greeting) {
  absl::Status failure;
  for (const Endpoint& door : handle.doors) {
    absl::StatusOr<Channel> channel = Channel::Connect(HostName(door), door.port, kDoorTimeout);
    const absl::Status status = channel.ok() ? channel->Send(greeting) : channel.status();
    if (status.ok()) return channel;
    failure.Update(status);
  }
  return failure;
}

class Attempt {
 public:
  Attempt(const void* context, Connection::Parts parts, const Handle& handle)
      : context_(context), parts_(std::move(parts)) {
    // A Channel connects only by blocking. The thread shares nothing, so nobody need wait for it.
    std::packaged_task<absl::StatusOr<Channel>(const Handle&, const std::string&)> task(Knock);
    knocking_ = task.get_future();
    std::thread(std::move(task), handle, Greeting{handle.token, parts_.qp.address()}.Serialize())
        .detach();
  }

  const void* context() const { return context_; }

  absl::StatusOr<std::unique_ptr<Sender>> Step() {
    if (knocking_.valid()) {
      if (knocking_.wait_for(Duration::zero()) != std::future_status::ready) return nullptr;
      channel_ = knocking_.get();
    }
    if (!channel_.ok()) return SetupFailure(channel_.status());
    const absl::StatusOr<std::string> answer = channel_->Receive(Duration::zero());
    if (absl::IsDeadlineExceeded(answer.status())) return nullptr;
    if (!answer.ok()) return SetupFailure(answer.status());
    METAROCE_ASSIGN_OR_RETURN(const Address peer, Address::Parse(*answer));
    METAROCE_RETURN_IF_ERROR(parts_.qp.Connect(peer));
    return Sender::Make(std::move(parts_));
  }

 private:
  const void* context_;
  Connection::Parts parts_;
  std::future<absl::StatusOr<Channel>> knocking_;
  absl::StatusOr<Channel> channel_;
};

std::mutex attempts_mutex;
// By token. Never destroyed, because NCCL's threads may outlive exit().
std::map<uint64_t, Attempt>& attempts = *new std::map<uint64_t, Attempt>;

}  // namespace

absl::StatusOr<std::unique_ptr<Acceptor>> Acceptor::Open() {
  METAROCE_ASSIGN_OR_RETURN(std::shared_ptr<Node> node, Node::Get());
  METAROCE_ASSIGN_OR_RETURN(Handle handle, node->Expect());
  return std::make_unique<Acceptor>(std::move(node), std::move(handle));
}

absl::StatusOr<std::unique_ptr<Receiver>> Acceptor::Accept() {
  METAROCE_ASSIGN_OR_RETURN(std::optional<Caller> caller, node_->TakeCaller(handle_.token));
  if (!caller) return nullptr;
  METAROCE_ASSIGN_OR_RETURN(Connection::Parts parts, Connection::Parts::Make(node_));
  METAROCE_RETURN_IF_ERROR(parts.qp.Connect(caller->address));
  // An idle socket has room for so few bytes.
  const absl::Status sent = caller->channel.Send(parts.qp.address().Serialize());
  if (!sent.ok()) return SetupFailure(sent);
  return Receiver::Make(std::move(parts));
}

absl::StatusOr<std::unique_ptr<Sender>> Dial(const void* context, const Handle& handle) {
  const std::lock_guard hold(attempts_mutex);
  auto found = attempts.find(handle.token);
  if (found == attempts.end()) {
    METAROCE_ASSIGN_OR_RETURN(std::shared_ptr<Node> node, Node::Get());
    METAROCE_ASSIGN_OR_RETURN(Connection::Parts parts, Connection::Parts::Make(std::move(node)));
    found = attempts.try_emplace(handle.token, context, std::move(parts), handle).first;
  }
  absl::StatusOr<std::unique_ptr<Sender>> sender = found->second.Step();
  if (!sender.ok() || *sender != nullptr) attempts.erase(found);
  return sender;
}

void AbandonDials(const void* context) {
  const std::lock_guard hold(attempts_mutex);
  std::erase_if(attempts, [&](const auto& entry) { return entry.second.context() == context; });
}

}  // namespace metaroce::nccl
