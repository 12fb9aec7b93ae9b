#include "lib/adapters/nccl/setup.h"

#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/net/ip_address.h"
#include "base/net/wait.h"
#include "base/process/process_lock.h"
#include "base/process/thread.h"
#include "base/status.h"

namespace metaroce::nccl {
namespace {

// Enough for a lost SYN to be sent again.
constexpr Duration kDoorTimeout = std::chrono::milliseconds(1500);
constexpr Duration kKnockPause = std::chrono::milliseconds(200);
constexpr Duration kRecallPeriod = std::chrono::seconds(1);

absl::Status SetupFailure(const absl::Status& cause) {
  return absl::AbortedError(
      absl::StrCat(cause.message(),
                   ". The peer may have ended; if it is on another host, set METAROCE_PLANES on "
                   "both and let TCP through on those planes"));
}

// Lets a thread connect a queue pair whose owner may give up at any time.
class Loan {
 public:
  explicit Loan(QueuePair& qp) : qp_(&qp) {}

  void Recall() {
    const std::lock_guard hold(mutex_);
    qp_ = nullptr;
  }

  bool recalled() {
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

// A host that says that nothing listens has lost the process. Any other failure may be an outage.
absl::StatusOr<Channel> Knock(const Handle& handle, const std::string& greeting, Duration timeout,
                              Loan& loan) {
  const Deadline deadline(timeout);
  for (;; std::this_thread::sleep_for(kKnockPause)) {
    const bool last = deadline.passed();
    absl::Status failure;
    for (const Endpoint& door : handle.doors) {
      absl::StatusOr<Channel> channel =
          Channel::ConnectToListening(FormatIpAddress(door.host), door.port, kDoorTimeout);
      const absl::Status status = channel.ok() ? channel->Send(greeting) : channel.status();
      if (status.ok()) return channel;
      if (failure.ok() || absl::IsNotFound(status)) failure = status;
    }
    if (last || absl::IsNotFound(failure) || loan.recalled()) return failure;
  }
}

// Once the peer has answered it waits only `hrnr_timeout` for us, so this cannot be left to NCCL's
// next call.
absl::Status Call(const Handle& handle, const std::string& greeting, Duration timeout, Loan& loan) {
  absl::StatusOr<Channel> channel = Knock(handle, greeting, timeout, loan);
  if (!channel.ok()) return SetupFailure(channel.status());
  while (!loan.recalled()) {
    const absl::StatusOr<std::string> answer = channel->Receive(kRecallPeriod);
    if (absl::IsDeadlineExceeded(answer.status())) continue;
    if (!answer.ok()) return SetupFailure(answer.status());
    METAROCE_ASSIGN_OR_RETURN(const Address peer, Address::Parse(*answer));
    return loan.Connect(peer);
  }
  return absl::CancelledError();
}

class Attempt {
 public:
  Attempt(const void* context, Connection::Parts parts, const Handle& handle)
      : context_(context), parts_(std::move(parts)), loan_(std::make_shared<Loan>(parts_.qp)) {
    // The thread shares only the loan, so nobody need wait for it.
    std::packaged_task<absl::Status()> task(
        [handle, greeting = Greeting{handle.token, parts_.qp.address()}.Serialize(),
         timeout = parts_.qp.config().timeout,
         loan = loan_] { return Call(handle, greeting, timeout, *loan); });
    called_ = task.get_future();
    absl::StatusOr<std::thread> thread = StartThread("metaroce-nccl", std::move(task));
    started_ = thread.status();
    if (thread.ok()) thread->detach();
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() { loan_->Recall(); }

  const void* context() const { return context_; }

  // Not to be called again once it has given a sender or an error.
  absl::StatusOr<std::unique_ptr<Sender>> Step() {
    METAROCE_RETURN_IF_ERROR(started_);
    if (called_.wait_for(Duration::zero()) != std::future_status::ready) return nullptr;
    METAROCE_RETURN_IF_ERROR(called_.get());
    return Sender::Make(std::move(parts_));
  }

 private:
  const void* context_;
  Connection::Parts parts_;
  std::shared_ptr<Loan> loan_;
  absl::Status started_;
  std::future<absl::Status> called_;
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
  auto& [mutex, attempts] = all_attempts.Get();
  const std::lock_guard hold(mutex);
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
  auto& [mutex, attempts] = all_attempts.Get();
  const std::lock_guard hold(mutex);
  std::erase_if(attempts, [&](const auto& entry) { return entry.second.context() == context; });
}

}  // namespace metaroce::nccl
