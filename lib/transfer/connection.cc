#include "lib/transfer/connection.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/transfer/message_stream.h"
#include "lib/transfer/responder.h"
#include "lib/transfer/transfer_queue.h"

namespace metaroce::transfer::internal {
namespace {

constexpr uint8_t kMessageTag = 1;
// A listing is the only long one.
constexpr size_t kMaxControlBytes = size_t{256} << 20;
constexpr Duration kKeepalive = std::chrono::seconds(10);

TransportConfig ControlConfig(TransportConfig config) {
  // A host that loses power closes no port.
  if (config.keepalive == Duration::zero()) config.keepalive = std::min(kKeepalive, config.timeout);
  // A message is then acknowledged before the program sees it, and perhaps exits.
  config.ack_delay = Duration::zero();
  // A full inbox holds messages up for any time.
  config.request_timeout = Duration::zero();
  config.brnr_timeout = Duration::zero();
  return config;
}

absl::Status ConnectionLost(absl::string_view cause) {
  return absl::UnavailableError(absl::StrCat("the connection was lost: ", cause));
}

}  // namespace

struct Connection::Parts {
  Parts(LocalDevice& on, QueuePair control_qp, Tag tag)
      : device(on), qp(std::move(control_qp)), message_tag(std::move(tag)) {}

  LocalDevice& device;
  QueuePair qp;
  Tag message_tag;
  std::optional<LocalDevice::Subscription> control_completions;
  std::optional<LocalDevice::Subscription> message_completions;
  std::optional<MessageStream> control;
  std::optional<MessageStream> messages;
  std::optional<QueuePair> watcher;
  std::optional<LocalDevice::Subscription> watcher_completions;
  std::optional<Responder> responder;
  std::optional<TransferQueue> queue;  // Until we leave.
  std::deque<std::shared_ptr<ListingSlot>> listings;
};

Connection::Connection(Shared& shared, ConnectionKey key, std::string name)
    : shared_(shared), key_(std::move(key)), name_(std::move(name)) {}

Connection::~Connection() = default;

absl::StatusOr<std::shared_ptr<Connection>> Connection::Create(Shared& shared, LocalDevice& device,
                                                               ConnectionKey key,
                                                               std::string name) {
  const uint32_t shard = device.NextFirstShard();
  QueuePairOptions options = {.send_depth = MessageStream::kReceives,
                              .receive_depth = MessageStream::kReceives};
  METAROCE_ASSIGN_OR_RETURN(CompletionQueue* const cq, device.Queue(shard));
  QueuePairOptions with_config = options;
  with_config.transport = ControlConfig(device.device().config().transport);
  METAROCE_ASSIGN_OR_RETURN(QueuePair qp, device.CreateQueuePair(shard, with_config));
  METAROCE_ASSIGN_OR_RETURN(Tag tag, qp.CreateTag(kMessageTag, *cq, options));

  std::shared_ptr<Connection> self(new Connection(shared, key, std::move(name)));
  self->parts_ = std::make_unique<Parts>(device, std::move(qp), std::move(tag));
  Parts& parts = *self->parts_;
  Connection* const raw = self.get();
  parts.control_completions.emplace(device, [raw](auto& done) { raw->OnControlCompletion(done); });
  parts.message_completions.emplace(device, [raw](auto& done) { raw->OnMessageCompletion(done); });
  METAROCE_ASSIGN_OR_RETURN(
      parts.control, MessageStream::Create(device.domain(), parts.qp,
                                           parts.control_completions->id(), kMaxControlBytes));
  METAROCE_ASSIGN_OR_RETURN(
      parts.messages, MessageStream::Create(device.domain(), parts.message_tag,
                                            parts.message_completions->id(), kMaxMessageBytes));
  ControlPath& control = *self;
  parts.responder.emplace(device, shard, control, shared.exposures);
  parts.queue.emplace(device, shard, control, *parts.messages);
  parts.control->PostReceives();
  shared.connections[key] = self;
  shared.UpdateInbox();
  return self;
}

Address Connection::address() const { return parts_->qp.address(); }

absl::Status Connection::Watch(const Address& server) {
  METAROCE_ASSIGN_OR_RETURN(
      parts_->watcher, parts_->device.CreateQueuePair(0, {.send_depth = 1, .receive_depth = 1}));
  parts_->watcher_completions.emplace(
      parts_->device, [this](const Completion& completion) { Fail(completion.cause); });
  METAROCE_RETURN_IF_ERROR(parts_->watcher->Connect(server));
  return parts_->watcher->Receive({}, {.id = parts_->watcher_completions->id()});
}

absl::Status Connection::Connect(const Address& peer) {
  parts_->watcher_completions.reset();
  parts_->watcher.reset();
  METAROCE_RETURN_IF_ERROR(parts_->qp.Connect(peer));
  connected_ = true;
  if (key_.second == Role::kClient) Send(Hello{shared_.name, parts_->device.device().max_shards()});
  return absl::OkStatus();
}

void Connection::Submit(Transfer transfer) {
  if (status_.ok()) return parts_->queue->Add(std::move(transfer));
  transfer.memory = {};
  // Nobody is told of a cancelled batch, but this one is a mistake.
  transfer.batch->End(absl::IsCancelled(status_) ? absl::FailedPreconditionError(status_.message())
                                                 : status_);
}

std::shared_ptr<Connection::ListingSlot> Connection::AskForListing() {
  Send(ListQuery{});
  return parts_->listings.emplace_back(std::make_shared<ListingSlot>());
}

void Connection::SubmitFlush(std::shared_ptr<BatchState> flush) {
  status_.ok() ? parts_->queue->AddFlush(std::move(flush)) : flush->End(absl::OkStatus());
}

void Connection::OnBufferGone(std::string_view name, bool replaced) {
  if (status_.ok()) parts_->responder->OnGone(name, replaced);
}

void Connection::AnswerLookups() {
  if (status_.ok()) parts_->responder->AnswerLookups();
}

// Not before the hello, so that no message comes from a peer without a name.
void Connection::OnInboxRoom() {
  if (established_ && status_.ok() && !shared_.inbox.full()) parts_->messages->PostReceives();
}

void Connection::Send(Control message) { parts_->control->Send(Encode(std::move(message))); }

// The peer's goodbye may be waiting in the CQ, and the flushed receives come after it.
void Connection::Lose(const absl::Status& cause) {
  if (!lost_.ok()) return;
  lost_ = cause;
  Send(Goodbye{std::string(cause.message()), parts_->messages->received()});
  parts_->qp.Abort();
}

void Connection::OnControlCompletion(const Completion& completion) {
  const auto message = parts_->control->Handle(completion);
  if (!message.ok()) return Fail(message.status());
  parts_->control->PostReceives();
  if (!status_.ok() && parts_->control->all_acknowledged()) return End(status_);
  if (!message->has_value()) return;

  const absl::StatusOr<Control> decoded = Decode(**message);
  if (!decoded.ok()) return Lose(From("the peer's message", decoded.status()));
  if (const auto* goodbye = std::get_if<Goodbye>(&*decoded)) return Handle(*goodbye);
  if (!status_.ok()) return;
  if (const absl::Status status = Handle(*decoded); !status.ok()) Lose(status);
}

void Connection::OnMessageCompletion(const Completion& completion) {
  auto message = parts_->messages->Handle(completion);
  if (!message.ok()) return Lose(message.status());
  if (message->has_value()) shared_.inbox.Add({shared_from_this(), **std::move(message)});
  if (!status_.ok()) return;
  parts_->queue->OnDelivered(parts_->messages->acknowledged());
  OnInboxRoom();
}

absl::Status Connection::Handle(const Control& message) {
  Parts& parts = *parts_;
  if (const auto* hello = std::get_if<Hello>(&message)) return Handle(*hello);
  if (const auto* found = std::get_if<Found>(&message)) return parts.queue->Handle(*found);
  if (const auto* missing = std::get_if<Missing>(&message)) return parts.queue->Handle(*missing);
  if (const auto* open = std::get_if<OpenQp>(&message)) return parts.responder->Handle(*open);
  if (const auto* opened = std::get_if<QpOpened>(&message))
    return parts.queue->qps().Handle(*opened);
  const auto* listing = std::get_if<Listing>(&message);
  if (const auto* lookup = std::get_if<Lookup>(&message)) {
    parts.responder->Handle(*lookup);
  } else if (const auto* forget = std::get_if<Forget>(&message)) {
    parts.queue->Handle(*forget);
  } else if (std::holds_alternative<ListQuery>(message)) {
    Send(Listing{shared_.exposures.List()});
  } else if (listing != nullptr && !parts.listings.empty()) {
    *parts.listings.front() = listing->buffers;
    parts.listings.pop_front();
    shared_.changed.notify_all();
  } else {
    return absl::InvalidArgumentError("the peer sent a message out of turn");
  }
  return absl::OkStatus();
}

absl::Status Connection::Handle(const Hello& hello) {
  if (established_) return absl::InvalidArgumentError("the peer said hello twice");
  if (name_.empty()) name_ = Printable(hello.name);
  parts_->queue->qps().SetPeerShards(hello.shards);
  established_ = true;
  OnInboxRoom();
  if (key_.second == Role::kServer) Send(Hello{shared_.name, parts_->device.device().max_shards()});
  shared_.changed.notify_all();
  return absl::OkStatus();
}

void Connection::Handle(const Goodbye& goodbye) {
  if (status_.ok()) parts_->queue->OnDelivered(goodbye.messages_received);
  if (goodbye.cause.empty())
    return End(absl::UnavailableError("the peer has closed the connection"));
  lost_ = absl::UnavailableError(absl::StrCat("the peer gave it up: ", Printable(goodbye.cause)));
  Fail(lost_);
}

void Connection::Fail(const absl::Status& cause) {
  const absl::Status status = ConnectionLost((lost_.ok() ? cause : lost_).message());
  if (established_ && status_.ok()) shared_.inbox.Add({shared_from_this(), From(name_, status)});
  End(status);
}

void Connection::Leave(bool abort) {
  if (!status_.ok()) return;
  const absl::Status cause = absl::CancelledError("we have closed the connection");
  if (!connected_) return End(cause);
  const bool unfinished = !parts_->queue->empty();
  status_ = cause;
  parts_->queue->FailAll(status_);
  parts_->queue.reset();
  Send(Goodbye{abort        ? "its program aborted"
               : unfinished ? "its program closed with batches pending"
                            : "",
               parts_->messages->received()});
  shared_.changed.notify_all();
}

void Connection::End(const absl::Status& cause) {
  if (ended()) return;
  const std::shared_ptr<Connection> self = shared_from_this();
  status_.Update(cause);
  if (parts_->queue) parts_->queue->FailAll(status_);
  parts_.reset();
  shared_.connections.erase(key_);
  shared_.UpdateInbox();
  shared_.changed.notify_all();
}

}  // namespace metaroce::transfer::internal
