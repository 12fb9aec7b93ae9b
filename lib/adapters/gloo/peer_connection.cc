#include "lib/adapters/gloo/peer_connection.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/big_endian.h"
#include "base/status.h"
#include "lib/adapters/gloo/packed_address.h"

namespace metaroce::gloo_transport {
namespace {

constexpr uint8_t kBulkTag = 1;
constexpr uint32_t kDepth = 256;
// Each read of the peer's uses one up. They also make a failure show while we have nothing posted.
constexpr uint32_t kBulkReceives = 64;
constexpr uint32_t kCredits = 128;
// Beyond the ids of transfers.
constexpr uint64_t kProbeId = UINT64_MAX;
// The most that the settings allow.
constexpr Duration kLongestSilence = std::chrono::hours(24);
constexpr Duration kStayAfterFailure = std::chrono::seconds(2);
// The peer may have gone without our hearing its last ack. It can do without a farewell.
constexpr Duration kStayForFarewell = std::chrono::milliseconds(250);

constexpr size_t kHeaderBytes = 46;
static_assert(kHeaderBytes + kMaxEagerBytes <= kMaxMessageBytes);

std::array<std::byte, kHeaderBytes> Encode(const Header& header, uint32_t eager_taken) {
  std::array<std::byte, kHeaderBytes> bytes = {};
  BigEndianWriter out(bytes.data());
  out.Put<uint8_t>(static_cast<uint8_t>(header.kind));
  out.Put<uint8_t>(header.bound ? 1 : 0);
  out.Put<uint32_t>(header.id);
  out.Put<uint64_t>(header.slot);
  out.Put<uint64_t>(header.offset);
  out.Put<uint64_t>(header.source.address);
  out.Put<uint64_t>(header.source.size);
  out.Put<uint32_t>(header.source.key);
  out.Put<uint32_t>(eager_taken);
  return bytes;
}

Header Decode(std::span<const std::byte, kHeaderBytes> bytes, uint32_t& eager_taken) {
  BigEndianReader in(bytes.data());
  Header header;
  header.kind = static_cast<Kind>(in.Get<uint8_t>());
  header.bound = in.Get<uint8_t>() != 0;
  header.id = in.Get<uint32_t>();
  header.slot = in.Get<uint64_t>();
  header.offset = in.Get<uint64_t>();
  header.source.address = in.Get<uint64_t>();
  header.source.size = in.Get<uint64_t>();
  header.source.key = in.Get<uint32_t>();
  eager_taken = in.Get<uint32_t>();
  return header;
}

LocalBuffer Unregistered(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

}  // namespace

TransportConfig LinkSettings(TransportConfig transport) {
  // Each wait has a timeout of its own, which may be of any length.
  const TransportConfig usual;
  if (transport.timeout == usual.timeout) transport.timeout = kLongestSilence;
  if (transport.hrnr_timeout == usual.hrnr_timeout) transport.hrnr_timeout = kLongestSilence;
  // Two ranks that each wait for a send would each hold back its ack for a reply that cannot come.
  if (transport.ack_delay == usual.ack_delay) transport.ack_delay = Duration::zero();
  return transport;
}

absl::StatusOr<std::unique_ptr<Link>> Link::Open(Hub& hub, Listener& listener, int peer,
                                                 Duration patience) {
  const TransportConfig transport = LinkSettings(hub.device().config().transport);
  METAROCE_ASSIGN_OR_RETURN(
      QueuePair qp, hub.domain().CreateQueuePair(hub.cq(), {.send_depth = kDepth,
                                                            .shared_receives = &hub.receives(),
                                                            .transport = transport}));
  // The one request beyond the reads is for Probe().
  METAROCE_ASSIGN_OR_RETURN(
      Tag bulk,
      qp.CreateTag(kBulkTag, hub.cq(), {.send_depth = kDepth + 1, .receive_depth = kBulkReceives}));
  for (uint32_t i = 0; i < kBulkReceives; ++i) METAROCE_RETURN_IF_ERROR(bulk.Receive({}));
  return std::make_unique<Link>(hub, listener, peer, patience, std::move(qp), std::move(bulk));
}

Link::Link(Hub& hub, Listener& listener, int peer, Duration patience, QueuePair qp, Tag bulk)
    : hub_(hub),
      listener_(listener),
      peer_(peer),
      patience_(patience),
      qp_(std::move(qp)),
      bulk_(std::move(bulk)),
      address_(Pack(qp_.address())) {
  hub_.Attach(qp_.number(), *this);
}

Link::~Link() { hub_.Detach(qp_.number()); }

absl::Status Link::Connect(std::span<const char> peer_address) {
  METAROCE_ASSIGN_OR_RETURN(const UnpackedAddress ours, Unpack(address_));
  METAROCE_ASSIGN_OR_RETURN(const UnpackedAddress theirs, Unpack(peer_address));
  const Address& peer = theirs.address;
  METAROCE_RETURN_IF_ERROR(ours.whole && theirs.whole
                               ? qp_.Connect(peer)
                               : qp_.Discover({.paths = {{0, peer.planes[0].host}},
                                               .qp_number = peer.qp_number,
                                               .mtu = peer.mtu,
                                               .first_msn = peer.first_msn,
                                               .first_csn = peer.first_csn}));
  connected_ = true;
  return absl::OkStatus();
}

bool Link::HasCredit() const { return eager_sent_ - eager_taken_by_peer_ < kCredits; }

void Link::ReturnCredit() {
  if (++eager_taken_ - eager_reported_ >= kCredits / 2) Send({.kind = Kind::kCredit});
}

void Link::Send(const Header& header, std::span<const std::byte> payload) {
  if (!error_.ok()) return;
  ++sent_;
  if (header.kind < Kind::kLeave) last_data_ = sent_;
  if (header.kind == Kind::kEager) ++eager_sent_;
  eager_reported_ = eager_taken_;
  const auto head = Encode(header, eager_taken_);
  if (unacknowledged_.size() < kDepth) return Check(Post(head, payload));
  std::vector<std::byte>& message = waiting_messages_.emplace_back(head.size() + payload.size());
  std::copy(payload.begin(), payload.end(), std::copy(head.begin(), head.end(), message.begin()));
}

absl::Status Link::Post(std::span<const std::byte> head, std::span<const std::byte> payload) {
  const size_t size = head.size() + payload.size();
  if (size <= kMaxInlineBytes) {
    unacknowledged_.emplace_back();
    return qp_.Send({Unregistered(head), Unregistered(payload)}, {.inline_data = true});
  }
  METAROCE_ASSIGN_OR_RETURN(Block block, hub_.TakeBlock());
  std::copy(payload.begin(), payload.end(),
            std::copy(head.begin(), head.end(), block.bytes.begin()));
  return qp_.Send(unacknowledged_.emplace_back(std::move(block))->region.Slice(0, size));
}

void Link::Read(uint32_t id, const LocalBuffer& into, const Header& offer) {
  waiting_reads_.push_back({id, into, offer});
  PostWaiting();
}

void Link::Probe() {
  if (!connected_ || !error_.ok() || probing_ || delivered_ < sent_ || !reads_.empty()) return;
  probing_ = true;
  Check(bulk_.Read(LocalBuffer{}, RemoteBuffer{}, {.id = kProbeId}));
}

void Link::PostWaiting() {
  for (; !waiting_messages_.empty() && unacknowledged_.size() < kDepth;
       waiting_messages_.pop_front()) {
    Check(Post(waiting_messages_.front(), {}));
  }
  for (; !waiting_reads_.empty() && reads_.size() < kDepth; waiting_reads_.pop_front()) {
    const WaitingRead& read = waiting_reads_.front();
    reads_.push_back(read.id);
    Check(bulk_.Read(read.into, read.offer.source, {.id = read.id, .immediate = read.offer.id}));
  }
}

// Aborting flushes the bulk tag's receives, and those completions end the link.
void Link::Check(const absl::Status& posted) {
  if (posted.ok()) return;
  refused_post_.Update(posted);
  qp_.Abort();
}

void Link::Close() {
  SayFarewell(Kind::kClose, "");
  End(absl::StrCat("the connection to rank ", peer_, " has been closed"));
}

void Link::GiveUp(const std::string& reason) {
  gave_up_ = true;
  SayFarewell(Kind::kGiveUp, reason.substr(0, kMaxEagerBytes));
  End(reason);
}

void Link::Leave() { SayFarewell(Kind::kLeave, ""); }

// No kernel delivers for us once we have gone, to a peer that is stopped, cut off or yet to
// connect.
bool Link::KeepsUs() const {
  if (!waiting_since_ || delivered_ == sent_ || peer_gone_ || peer_leaving_) return false;
  const Duration for_data = gave_up_ ? std::min(patience_, kStayAfterFailure) : patience_;
  return std::chrono::steady_clock::now() - *waiting_since_ <
         (delivered_ < last_data_ ? for_data : kStayForFarewell);
}

void Link::SayFarewell(Kind kind, const std::string& reason) {
  if (!error_.ok() || !connected_ || peer_gone_) return;
  waiting_since_ = std::chrono::steady_clock::now();
  Send({.kind = kind, .id = reads_served_}, std::as_bytes(std::span(reason)));
}

// A read that has all its bytes still waits for the ack of its request, which may have been lost.
void Link::FinishServedReads(uint32_t served) {
  const auto whole = static_cast<int32_t>(served - reads_completed_);
  for (int32_t i = 0; i < whole && i < std::ssize(reads_); ++i) listener_.OnMoved(reads_[i]);
}

void Link::End(const std::string& reason) {
  if (!error_.ok()) return;
  error_ = absl::UnavailableError(reason);
  waiting_reads_.clear();
  listener_.OnEnd(peer_);
  hub_.Wake();
}

void Link::HandleMessage(std::span<const std::byte> bytes) {
  if (bytes.size() < kHeaderBytes || static_cast<Kind>(bytes[0]) > Kind::kGiveUp) {
    return GiveUp(absl::StrCat("rank ", peer_, " sent a malformed message"));
  }
  const Header header = Decode(bytes.first<kHeaderBytes>(), eager_taken_by_peer_);
  const std::span<const std::byte> payload = bytes.subspan(kHeaderBytes);
  if (header.kind >= Kind::kLeave) FinishServedReads(header.id);
  if (header.kind == Kind::kLeave) {
    peer_leaving_ = true;
  } else if (header.kind == Kind::kClose) {
    peer_gone_ = true;
    closed_by_peer_ = error_.ok();
    End(absl::StrCat("rank ", peer_, " has closed its connection"));
  } else if (header.kind == Kind::kGiveUp) {
    peer_gone_ = true;
    End({reinterpret_cast<const char*>(payload.data()), payload.size()});
  } else if (header.kind < Kind::kCredit && error_.ok()) {
    listener_.OnMessage(peer_, header, payload);
  }
}

void Link::HandleCompletion(const Completion& completion) {
  if (!completion.ok()) {
    if (!qp_.error().ok()) peer_gone_ = true;
    if (peer_gone_ && peer_leaving_ && error_.ok()) {
      closed_by_peer_ = true;
      return End(absl::StrCat("rank ", peer_, " has exited"));
    }
    const absl::Status& cause = refused_post_.ok() ? completion.cause : refused_post_;
    return GiveUp(absl::StrCat("lost the connection to rank ", peer_, ": ", cause.message()));
  }
  if (completion.operation == Operation::kSend) {
    if (unacknowledged_.front()) hub_.ReturnBlock(*std::move(unacknowledged_.front()));
    unacknowledged_.pop_front();
    ++delivered_;
    if (waiting_since_) waiting_since_ = std::chrono::steady_clock::now();
  } else if (completion.id == kProbeId) {
    probing_ = false;
  } else if (completion.operation == Operation::kRead) {
    reads_.pop_front();
    ++reads_completed_;
    listener_.OnMoved(static_cast<uint32_t>(completion.id));
  } else {
    ++reads_served_;
    Check(bulk_.Receive({}));
    if (completion.immediate) listener_.OnMoved(*completion.immediate);
  }
  PostWaiting();
}

}  // namespace metaroce::gloo_transport
