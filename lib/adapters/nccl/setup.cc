#include "lib/adapters/nccl/setup.h"

#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/net/ip_address.h"
#include "base/net/loopback.h"
#include "base/net/wait.h"
#include "base/process/errors.h"
#include "base/process/process_lock.h"
#include "base/process/thread.h"
#include "base/status.h"

namespace metaroce::nccl {
namespace {

// Enough for a lost SYN to be sent again.
constexpr Duration kConnectTimeout = std::chrono::milliseconds(1500);
constexpr Duration kRetryPause = std::chrono::milliseconds(200);
constexpr Duration kCancelCheckPeriod = std::chrono::seconds(1);

absl::Status SetupFailure(const absl::Status& cause) {
  if (DescriptorErrno(cause) != 0 || absl::IsPermissionDenied(cause)) return cause;
  return absl::AbortedError(
      absl::StrCat(cause.message(),
                   ". The peer may have ended; if it is on another host, set METAROCE_PLANES on "
                   "both and let TCP through on those planes"));
}

// Whether either end's planes were forgotten.
absl::Status CheckLoopback(std::span<const Endpoint> ours, const Handle& peer) {
  const bool theirs_is_loopback = AreAllLoopback(peer.endpoints);
  if (AreAllLoopback(ours)) {
    if (theirs_is_loopback && !AreDifferentLoopbacks(LoopbackId(), peer.loopback)) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(absl::StrCat("cannot reach the peer: ", kOnLoopbackAlone));
  }
  if (!theirs_is_loopback || IsLoopback(ours.front().host)) return absl::OkStatus();
  return absl::InvalidArgumentError(WhyUnreachable(ours.front().host, peer.endpoints.front()));
}

// The connecting thread's pointer to a queue pair, which the owner may cancel at any time.
class SharedQp {
 public:
  explicit SharedQp(QueuePair& qp) : qp_(&qp) {}

  void Cancel() {
    const std::lock_guard hold(mutex_);
    qp_ = nullptr;
  }

  bool cancelled() {
    const std::lock_guard hold(mutex_);
    return qp_ == nullptr;
  }

  absl::Status Connect(const Address& peer) {
    const std::lock_guard hold(mutex_);
    return qp_ == nullptr ? absl::CancelledError() : qp_->Connect(peer);
  }

 private:
  std::mutex mutex_;
  QueuePair* qp_;
};

// With a key, a request can go only once the peer has begun to accept, which may be much later.
absl::Status SendOn(Channel& channel, const std::string& request, bool waits, SharedQp& qp) {
  while (true) {
    absl::Status status = channel.Send(request, kCancelCheckPeriod);
    if (!absl::IsDeadlineExceeded(status) || !waits || qp.cancelled()) return status;
  }
}

// The process has ended if its host says that nothing listens, and a key will not change. Any other
// failure may be an outage, and so is tried again.
bool IsFinal(const absl::Status& failure) {
  return absl::IsNotFound(failure) || absl::IsPermissionDenied(failure);
}

absl::StatusOr<Channel> SendRequest(const Handle& handle, const Config& config,
                                    const std::string& request, Duration timeout, SharedQp& qp) {
  const Deadline deadline(timeout);
  for (;; std::this_thread::sleep_for(kRetryPause)) {
    const bool last = deadline.passed();
    absl::Status failure;
    for (const Endpoint& endpoint : handle.endpoints) {
      absl::StatusOr<Channel> channel = Channel::ConnectToListening(
          FormatIpAddress(endpoint.host), endpoint.port, config, kConnectTimeout);
      const absl::Status status = channel.ok()
                                      ? SendOn(*channel, request, timeout != Duration::zero(), qp)
                                      : channel.status();
      if (status.ok()) return channel;
      if (failure.ok() || IsFinal(status)) failure = status;
    }
    if (last || IsFinal(failure) || DescriptorErrno(failure) != 0 || qp.cancelled()) return failure;
  }
}

// Once the peer has answered it waits only `hrnr_timeout` for us, so this cannot be left to NCCL's
// next call.
absl::Status ExchangeAddresses(const Handle& handle, const Config& config, const Address& ours,
                               Duration timeout, SharedQp& qp) {
  const std::string request = ConnectRequest{handle.token, ours}.Serialize();
  if (absl::Status reach = CheckLoopback(ours.planes, handle); !reach.ok()) {
    // A peer that gets our address says the same, and stops waiting.
    if (!AreAllLoopback(handle.endpoints)) {
      SendRequest(handle, config, request, Duration::zero(), qp).IgnoreError();
    }
    return reach;
  }
  absl::StatusOr<Channel> channel = SendRequest(handle, config, request, timeout, qp);
  if (!channel.ok()) return SetupFailure(channel.status());
  while (!qp.cancelled()) {
    const absl::StatusOr<std::string> answer = channel->Receive(kCancelCheckPeriod);
    if (absl::IsDeadlineExceeded(answer.status())) continue;
    if (!answer.ok()) return SetupFailure(answer.status());
    METAROCE_ASSIGN_OR_RETURN(const Address peer, Address::Parse(*answer));
    return qp.Connect(peer);
  }
  return absl::CancelledError();
}

class Attempt {
 public:
  Attempt(const void* context, Connection::Parts parts, const Handle& handle)
      : context_(context),
        parts_(std::move(parts)),
        shared_qp_(std::make_shared<SharedQp>(parts_.qp)) {
    // The thread shares only `shared_qp_`, so nobody need wait for it.
    std::packaged_task<absl::Status()> task(
        [handle, config = parts_.node->device().config(), ours = parts_.qp.address(),
         timeout = parts_.qp.config().timeout,
         qp = shared_qp_] { return ExchangeAddresses(handle, config, ours, timeout, *qp); });
    result_ = task.get_future();
    absl::StatusOr<std::thread> thread = StartThread("metaroce-nccl", std::move(task));
    started_ = thread.status();
    if (thread.ok()) thread->detach();
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() { shared_qp_->Cancel(); }

  const void* context() const { return context_; }

  // Not to be called again once it has given a sender or an error.
  absl::StatusOr<std::unique_ptr<Sender>> Step() {
    METAROCE_RETURN_IF_ERROR(started_);
    if (result_.wait_for(Duration::zero()) != std::future_status::ready) return nullptr;
    METAROCE_RETURN_IF_ERROR(result_.get());
    return Sender::Make(std::move(parts_));
  }

 private:
  const void* context_;
  Connection::Parts parts_;
  std::shared_ptr<SharedQp> shared_qp_;
  absl::Status started_;
  std::future<absl::Status> result_;
};

struct Attempts {
  std::mutex mutex;
  std::map<uint64_t, Attempt> by_token;
};

constinit PerProcess<Attempts> all_attempts;

}  // namespace

absl::StatusOr<std::unique_ptr<Acceptor>> Acceptor::Open() {
  METAROCE_ASSIGN_OR_RETURN(std::shared_ptr<Node> node, Node::Get());
  METAROCE_ASSIGN_OR_RETURN(Handle handle, node->Expect());
  return std::make_unique<Acceptor>(std::move(node), std::move(handle));
}

absl::StatusOr<std::unique_ptr<Receiver>> Acceptor::Accept() {
  METAROCE_RETURN_IF_ERROR(home_.Check());
  METAROCE_ASSIGN_OR_RETURN(std::optional<Requester> requester,
                            node_->TakeRequester(handle_.token));
  if (!requester) return nullptr;
  METAROCE_ASSIGN_OR_RETURN(Connection::Parts parts,
                            Connection::Parts::Make(node_, Direction::kReceiving));
  METAROCE_RETURN_IF_ERROR(parts.qp.Connect(requester->address));
  // This does not block, since an idle socket has room for an address.
  const absl::Status sent = requester->channel.Send(parts.qp.address().Serialize());
  if (!sent.ok()) return SetupFailure(sent);
  return Receiver::Make(std::move(parts));
}

absl::StatusOr<std::unique_ptr<Sender>> StepConnect(const void* context, const Handle& handle) {
  auto& [mutex, attempts] = all_attempts.Get();
  const std::lock_guard hold(mutex);
  auto found = attempts.find(handle.token);
  if (found == attempts.end()) {
    METAROCE_ASSIGN_OR_RETURN(std::shared_ptr<Node> node, Node::Get());
    METAROCE_ASSIGN_OR_RETURN(Connection::Parts parts,
                              Connection::Parts::Make(std::move(node), Direction::kSending));
    found = attempts.try_emplace(handle.token, context, std::move(parts), handle).first;
  }
  absl::StatusOr<std::unique_ptr<Sender>> sender = found->second.Step();
  if (!sender.ok() || *sender != nullptr) attempts.erase(found);
  return sender;
}

void AbandonConnects(const void* context) {
  auto& [mutex, attempts] = all_attempts.Get();
  const std::lock_guard hold(mutex);
  std::erase_if(attempts, [&](const auto& entry) { return entry.second.context() == context; });
}

}  // namespace metaroce::nccl
