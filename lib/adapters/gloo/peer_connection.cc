#include "lib/adapters/gloo/peer_connection.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/net/ip_address.h"
#include "base/status.h"
#include "lib/adapters/gloo/packed_address.h"

namespace metaroce::gloo_transport {
namespace {

constexpr uint32_t kDepth = 256;
constexpr uint32_t kCredits = 128;
// The most that the settings allow.
constexpr Duration kLongestTransportTimeout = std::chrono::hours(24);
constexpr Duration kWaitAfterFailure = std::chrono::seconds(2);
// Short, because the peer may have left and its last ack been lost. A goodbye is not essential.
constexpr Duration kWaitForGoodbyeAck = std::chrono::milliseconds(250);

LocalBuffer Unregistered(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

}  // namespace

TransportConfig ConnectionSettings(TransportConfig transport) {
  // Each wait has a timeout of its own, which may be of any length.
  const TransportConfig usual;
  if (transport.timeout == usual.timeout) transport.timeout = kLongestTransportTimeout;
  if (transport.hrnr_timeout == usual.hrnr_timeout)
    transport.hrnr_timeout = kLongestTransportTimeout;
  // Two ranks that each wait for a send would each delay its ack for a reply that cannot come.
  if (transport.ack_delay == usual.ack_delay) transport.ack_delay = Duration::zero();
  return transport;
}

TransportConfig SettingsOn(const Device& device) {
  TransportConfig transport = ConnectionSettings(device.config().transport);
  // Loopback has one path. Each further flow would only need acks of its own.
  const std::vector<Endpoint> planes = device.endpoints();
  if (transport.flows == TransportConfig().flows && planes.size() == 1 &&
      IsLoopback(planes[0].host)) {
    transport.flows = 1;
  }
  return transport;
}

absl::StatusOr<std::unique_ptr<PeerConnection>> PeerConnection::Open(Dispatcher& dispatcher,
                                                                     Owner& owner, int peer,
                                                                     Duration close_timeout) {
  const TransportConfig transport = SettingsOn(dispatcher.device());
  METAROCE_ASSIGN_OR_RETURN(
      QueuePair qp, dispatcher.domain().CreateQueuePair(dispatcher.cq(),
                                                        {.send_depth = kDepth,
                                                         .shared_receives = &dispatcher.receives(),
                                                         .transport = transport}));
  METAROCE_ASSIGN_OR_RETURN(Tag first_stripe, StripedReads::CreateFirstStripe(qp, dispatcher.cq()));
  return std::make_unique<PeerConnection>(dispatcher, owner, peer, close_timeout, std::move(qp),
                                          std::move(first_stripe));
}

PeerConnection::PeerConnection(Dispatcher& dispatcher, Owner& owner, int peer,
                               Duration close_timeout, QueuePair qp, Tag first_stripe)
    : dispatcher_(dispatcher),
      owner_(owner),
      peer_(peer),
      close_timeout_(close_timeout),
      qp_(std::move(qp)),
      reads_(*this, dispatcher.further_shards(), std::move(first_stripe)),
      address_(Pack(qp_.address(), dispatcher.further_shards().cores().id)) {
  dispatcher_.Attach(qp_.number(), *this);
}

PeerConnection::~PeerConnection() {
  dispatcher_.Detach(qp_.number());
  for (const QueuePair& qp : reads_.further()) dispatcher_.Detach(qp.number());
}

absl::Status PeerConnection::Connect(std::span<const char> peer_address) {
  METAROCE_ASSIGN_OR_RETURN(const UnpackedAddress ours, Unpack(address_));
  METAROCE_ASSIGN_OR_RETURN(const UnpackedAddress theirs, Unpack(peer_address));
  const Address& peer = theirs.address;
  METAROCE_RETURN_IF_ERROR(ours.whole && theirs.whole
                               ? qp_.Connect(peer)
                               : qp_.Discover({.paths = {{0, peer.planes[0].host}},
                                               .qp_number = peer.qp_number,
                                               .mtu = std::max(peer.mtu, peer.max_payload),
                                               .first_msn = peer.first_msn,
                                               .first_csn = peer.first_csn}));
  connected_ = true;
  shares_cores_ = theirs.cores_id == ours.cores_id;
  return absl::OkStatus();
}

bool PeerConnection::HasCredit() const { return eager_sent_ - eager_taken_by_peer_ < kCredits; }

void PeerConnection::ReturnCredit() {
  if (++eager_taken_ - eager_reported_ >= kCredits / 2) Send({.kind = Kind::kCredit});
}

void PeerConnection::Send(Header header, std::span<const std::byte> payload) {
  if (!error_.ok()) return;
  ++sent_;
  if (header.kind < Kind::kLeave && header.kind != Kind::kStripes) last_data_ = sent_;
  if (header.kind == Kind::kEager) ++eager_sent_;
  eager_reported_ = eager_taken_;
  header.eager_taken = eager_taken_;
  header.shards = dispatcher_.further_shards().shards();
  const auto head = Encode(header);
  if (unacknowledged_.size() < kDepth) return OnPosted(Post(head, payload));
  std::vector<std::byte>& message = waiting_messages_.emplace_back(head.size() + payload.size());
  std::copy(payload.begin(), payload.end(), std::copy(head.begin(), head.end(), message.begin()));
}

absl::Status PeerConnection::Post(std::span<const std::byte> head,
                                  std::span<const std::byte> payload) {
  const size_t size = head.size() + payload.size();
  if (size <= kMaxInlineBytes) {
    unacknowledged_.emplace_back();
    return qp_.Send({Unregistered(head), Unregistered(payload)}, {.inline_data = true});
  }
  METAROCE_ASSIGN_OR_RETURN(Block block, dispatcher_.TakeBlock());
  std::copy(payload.begin(), payload.end(),
            std::copy(head.begin(), head.end(), block.bytes.begin()));
  return qp_.Send(unacknowledged_.emplace_back(std::move(block))->region.Slice(0, size));
}

void PeerConnection::Read(uint32_t id, const LocalBuffer& into, const Header& offer) {
  reads_.Read(id, into, offer.id, offer.source);
  if (StripedReads::IsWorthCutting(into.size) && peer_shards_ > 1 &&
      dispatcher_.further_shards().shards() > 1) {
    OpenStripes();
  }
}

void PeerConnection::OpenStripes() {
  if (std::exchange(stripes_opened_, true)) return;
  const uint32_t stripes = std::min<uint32_t>(dispatcher_.further_shards().shards(), peer_shards_);
  const std::vector<std::byte> addresses =
      reads_.Open(stripes, dispatcher_.domain(), SettingsOn(dispatcher_.device()));
  for (const QueuePair& qp : reads_.further()) dispatcher_.Attach(qp.number(), *this);
  Send({.kind = Kind::kStripes}, addresses);
}

void PeerConnection::Probe() {
  if (connected_ && error_.ok() && delivered_ == sent_) reads_.Probe();
}

// Aborting flushes the first stripe's receives, and those completions end the connection.
void PeerConnection::OnPosted(const absl::Status& status) {
  if (status.ok()) return;
  refused_post_.Update(status);
  qp_.Abort();
}

void PeerConnection::Close() {
  SendGoodbye(Kind::kClose, "");
  End(absl::StrCat("the connection to rank ", peer_, " has been closed"));
}

void PeerConnection::GiveUp(const std::string& reason) {
  gave_up_ = true;
  SendGoodbye(Kind::kGiveUp, reason);
  End(reason);
}

// The dispatcher calls it once for each queue pair.
void PeerConnection::Leave() {
  if (!waiting_since_) SendGoodbye(Kind::kLeave, "");
}

// Unlike TCP's, our retransmissions end with the process. So we wait for a peer that is stopped,
// unreachable or yet to connect.
bool PeerConnection::AwaitsAcks() const {
  if (!waiting_since_ || delivered_ == sent_ || peer_gone_ || peer_leaving_) return false;
  const Duration for_data = gave_up_ ? std::min(close_timeout_, kWaitAfterFailure) : close_timeout_;
  return std::chrono::steady_clock::now() - *waiting_since_ <
         (delivered_ < last_data_ ? for_data : kWaitForGoodbyeAck);
}

void PeerConnection::SendGoodbye(Kind kind, const std::string& reason) {
  if (!error_.ok() || !connected_ || peer_gone_) return;
  waiting_since_ = std::chrono::steady_clock::now();
  std::vector<std::byte> payload = reads_.ServedCounts();
  const auto text = std::as_bytes(std::span(reason));
  const size_t counts = payload.size();
  payload.resize(std::min(counts + text.size(), kMaxEagerBytes));
  std::copy_n(text.begin(), payload.size() - counts, payload.data() + counts);
  Send({.kind = kind}, payload);
}

void PeerConnection::End(const std::string& reason) {
  if (!error_.ok()) return;
  error_ = absl::UnavailableError(reason);
  reads_.DropUnposted();
  owner_.OnEnd(peer_);
  dispatcher_.Wake();
}

void PeerConnection::RefuseMessage() {
  GiveUp(absl::StrCat("rank ", peer_, " sent a malformed message"));
}

void PeerConnection::HandleMessage(std::span<const std::byte> bytes) {
  if (bytes.size() < kHeaderBytes) return RefuseMessage();
  const Header header = Decode(bytes.first<kHeaderBytes>());
  if (header.kind > Kind::kGiveUp || header.id > kTransferIdMask) return RefuseMessage();
  eager_taken_by_peer_ = header.eager_taken;
  peer_shards_ = header.shards;
  const std::span<const std::byte> payload = bytes.subspan(kHeaderBytes);
  if (header.kind >= Kind::kLeave) return HandleGoodbye(header.kind, payload);
  if (header.kind == Kind::kCredit || !error_.ok()) return;
  if (header.kind != Kind::kStripes) return owner_.OnMessage(peer_, header, payload);
  OpenStripes();
  if (const absl::Status status = reads_.Connect(payload); !status.ok()) {
    GiveUp(absl::StrCat("cannot connect a further QP to rank ", peer_, ": ", status.message()));
  }
}

void PeerConnection::HandleGoodbye(Kind kind, std::span<const std::byte> payload) {
  const std::optional<std::span<const std::byte>> reason = reads_.FinishServed(payload);
  if (!reason) return RefuseMessage();
  if (kind == Kind::kLeave) {
    peer_leaving_ = true;
    return;
  }
  peer_gone_ = true;
  if (kind == Kind::kGiveUp)
    return End({reinterpret_cast<const char*>(reason->data()), reason->size()});
  closed_by_peer_ = error_.ok();
  End(absl::StrCat("rank ", peer_, " has closed its connection"));
}

void PeerConnection::HandleFailure(const Completion& completion) {
  // A further stripe may notice before the main queue pair that the peer's process has ended.
  if (!qp_.error().ok() || (peer_leaving_ && completion.qp_number != qp_.number()))
    peer_gone_ = true;
  if (!error_.ok()) return;
  if (peer_gone_ && peer_leaving_) {
    closed_by_peer_ = true;
    return End(absl::StrCat("rank ", peer_, " has exited"));
  }
  const absl::Status& cause = refused_post_.ok() ? completion.cause : refused_post_;
  GiveUp(absl::StrCat("lost the connection to rank ", peer_, ": ", cause.message()));
}

void PeerConnection::HandleCompletion(const Completion& completion) {
  if (!completion.ok()) return HandleFailure(completion);
  if (completion.operation != Operation::kSend) return reads_.HandleCompletion(completion);
  if (unacknowledged_.front()) dispatcher_.ReturnBlock(*std::move(unacknowledged_.front()));
  unacknowledged_.pop_front();
  ++delivered_;
  if (waiting_since_) waiting_since_ = std::chrono::steady_clock::now();
  for (; !waiting_messages_.empty() && unacknowledged_.size() < kDepth;
       waiting_messages_.pop_front()) {
    OnPosted(Post(waiting_messages_.front(), {}));
  }
}

}  // namespace metaroce::gloo_transport
