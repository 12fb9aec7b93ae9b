#include "lib/adapters/nccl/node.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/net/ip_address.h"
#include "base/net/loopback.h"
#include "base/process/process_lock.h"
#include "base/random.h"
#include "base/status.h"
#include "lib/adapters/nccl/log.h"

namespace metaroce::nccl {
namespace {

struct Current {
  std::mutex mutex;
  std::weak_ptr<Node> node;
};

constinit PerProcess<Current> current_node;

}  // namespace

absl::StatusOr<std::shared_ptr<Node>> Node::Get() {
  Current& current = current_node.Get();
  const std::lock_guard hold(current.mutex);
  if (std::shared_ptr<Node> node = current.node.lock()) return node;

  METAROCE_ASSIGN_OR_RETURN(Config config, ConfigFromEnvironment());
  config.progress = Progress::kAutomatic;
  METAROCE_ASSIGN_OR_RETURN(Device device, Device::Open(config, {.on_event = [](auto&) {}}));
  auto node = std::make_shared<Node>(std::move(device));
  current.node = node;
  return node;
}

Node::~Node() {
  const Counters counters = device_.counters();
  if (counters.data_packets_sent == 0) return;
  std::vector<uint64_t> sent;
  uint64_t received = 0;
  for (size_t plane = 0; plane < device_.endpoints().size(); ++plane) {
    sent.push_back(counters.planes[plane].bytes_sent);
    received += counters.planes[plane].bytes_received;
  }
  Log(LogLevel::kInfo,
      absl::StrCat("closing: bytes_sent=", absl::StrJoin(sent, ","), " bytes_received=", received,
                   " retransmissions=", counters.retransmissions));
}

// NCCL keeps a core or two busy itself. With fewer than two more, the shards' threads would only
// take turns with it. A setting of `threads` says that there are enough.
bool Node::has_cores_for_bulk() const {
  return device_.max_shards() >= (device_.config().threads == 0 ? 4U : 2U);
}

// Each direction takes all shards in turn, so that traffic in only one direction can use them all.
// They start from opposite ends, so that a few connections have a shard each.
uint32_t Node::NextShard(Direction direction) {
  const uint32_t shards = device_.max_shards();
  return direction == Direction::kSending ? senders_made_++ % shards
                                          : shards - 1 - receivers_made_++ % shards;
}

absl::Status Node::OpenListeners() {
  absl::Status failure;
  for (const Endpoint& plane : device_.endpoints()) {
    if (endpoints_.size() == Handle::kMaxEndpoints) break;
    absl::StatusOr<Listener> listener =
        Listener::Open(FormatIpAddress(plane.host), 0, device_.config(), Listener::OnFork::kClose);
    failure.Update(listener.status());
    if (!listener.ok()) continue;
    endpoints_.push_back({plane.host, listener->port()});
    listeners_.push_back(*std::move(listener));
  }
  return endpoints_.empty() ? failure : absl::OkStatus();
}

absl::StatusOr<Handle> Node::Expect() {
  const std::lock_guard hold(mutex_);
  if (endpoints_.empty()) METAROCE_RETURN_IF_ERROR(OpenListeners());
  const uint64_t token = SystemRandom();
  expected_[token].reset();
  return Handle{token, endpoints_, AreAllLoopback(endpoints_) ? LoopbackId() : 0};
}

void Node::Forget(uint64_t token) {
  const std::lock_guard hold(mutex_);
  expected_.erase(token);
}

// A connection that sends anything but a request with a token of ours is closed, with no error.
void Node::ReadRequest(Channel channel) {
  const absl::StatusOr<ConnectRequest> request =
      ConnectRequest::Parse(channel.Receive(Duration::zero()).value_or(""));
  if (!request.ok()) return;
  const auto found = expected_.find(request->token);
  if (found != expected_.end() && !found->second) {
    found->second = Requester{std::move(channel), request->address};
  }
}

absl::StatusOr<std::optional<Requester>> Node::TakeRequester(uint64_t token) {
  const std::lock_guard hold(mutex_);
  for (Listener& listener : listeners_) {
    absl::StatusOr<Channel> channel = listener.AcceptSender(Duration::zero());
    if (absl::IsDeadlineExceeded(channel.status())) continue;
    if (!channel.ok()) return channel.status();
    ReadRequest(*std::move(channel));
  }
  return std::exchange(expected_[token], std::nullopt);
}

}  // namespace metaroce::nccl
