#include "lib/adapters/gloo/striped_reads.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/big_endian.h"
#include "base/status.h"

namespace metaroce::gloo_transport {
namespace {

// A smaller piece would take about as long as waking the threads that carry it. Gloo's all-reduce
// sends at most 1 MiB at a time, and so makes up to 8 pieces.
constexpr size_t kMinPieceBytes = 128 << 10;
// So that only a transfer's last packet is short.
constexpr size_t kPieceAlignment = 4096;

constexpr uint8_t kFirstStripeTag = 1;
constexpr uint32_t kFirstStripeDepth = 256;
constexpr uint32_t kFurtherStripeDepth = 32;
// Each read of the peer's uses one up. They also make a failure show while we have nothing posted.
constexpr uint32_t kStripeReceives = 64;
// Beyond the ids of transfers.
constexpr uint64_t kProbeId = UINT64_MAX;

absl::Status PostReceives(Tag& tag) {
  for (uint32_t i = 0; i < kStripeReceives; ++i) METAROCE_RETURN_IF_ERROR(tag.Receive({}));
  return absl::OkStatus();
}

}  // namespace

bool StripedReads::IsWorthCutting(size_t bytes) { return bytes >= 2 * kMinPieceBytes; }

absl::StatusOr<Tag> StripedReads::CreateFirstStripe(QueuePair& main, CompletionQueue& cq) {
  // The one request beyond the reads is for Probe().
  METAROCE_ASSIGN_OR_RETURN(Tag tag, main.CreateTag(kFirstStripeTag, cq,
                                                    {.send_depth = kFirstStripeDepth + 1,
                                                     .receive_depth = kStripeReceives}));
  METAROCE_RETURN_IF_ERROR(PostReceives(tag));
  return tag;
}

StripedReads::StripedReads(Listener& listener, FurtherShards& shards, Tag first)
    : listener_(listener), shards_(shards), first_(std::move(first)) {
  stripes_.push_back({&first_, kFirstStripeDepth});
}

// Each address follows its length, in two bytes.
std::vector<std::byte> StripedReads::Open(uint32_t stripes, ProtectionDomain& domain,
                                          const TransportConfig& transport) {
  std::vector<std::byte> addresses;
  while (stripes_.size() < stripes) {
    absl::StatusOr<QueuePair> made =
        shards_.CreateQueuePair(domain, {.send_depth = kFurtherStripeDepth,
                                         .receive_depth = kStripeReceives,
                                         .transport = transport});
    // Fewer stripes are slower, and no less correct.
    if (!made.ok()) break;
    QueuePair& qp = further_.emplace_back(*std::move(made));
    further_numbers_.push_back(qp.number());
    stripes_.push_back({&qp, kFurtherStripeDepth});
    listener_.OnPosted(PostReceives(qp));

    const std::string address = qp.address().Serialize();
    const size_t start = addresses.size();
    addresses.resize(start + sizeof(uint16_t) + address.size());
    BigEndianWriter out(&addresses[start]);
    out.Put<uint16_t>(address.size());
    out.PutBytes({reinterpret_cast<const uint8_t*>(address.data()), address.size()});
  }
  return addresses;
}

absl::Status StripedReads::Connect(std::span<const std::byte> addresses) {
  for (; connected_ < stripes_.size() && addresses.size() >= sizeof(uint16_t); ++connected_) {
    const size_t length = BigEndianReader(addresses.data()).Get<uint16_t>();
    addresses = addresses.subspan(sizeof(uint16_t));
    if (length > addresses.size()) return absl::InvalidArgumentError("an address is cut short");
    METAROCE_ASSIGN_OR_RETURN(
        const Address peer,
        Address::Parse({reinterpret_cast<const char*>(addresses.data()), length}));
    METAROCE_RETURN_IF_ERROR(further_[connected_ - 1].Connect(peer));
    addresses = addresses.subspan(length);
  }
  return absl::OkStatus();
}

void StripedReads::Read(uint32_t id, const LocalBuffer& into, uint32_t peer_id,
                        const RemoteBuffer& from) {
  const size_t pieces = std::clamp<size_t>(into.size / kMinPieceBytes, 1, connected_);
  const size_t usual_bytes = into.size / pieces / kPieceAlignment * kPieceAlignment;
  const auto immediate = static_cast<uint32_t>((pieces - 1) << kTransferIdBits | peer_id);
  for (size_t i = 0; i < pieces; ++i) {
    const size_t offset = i * usual_bytes;
    const size_t bytes = i + 1 < pieces ? usual_bytes : into.size - offset;
    // The thread that waits drives the first stripe itself, so a lone piece is quickest there.
    Stripe& stripe = stripes_[pieces == 1 ? 0 : next_stripe_++ % connected_];
    stripe.unposted.push_back(
        {id, into.Slice(offset, bytes), from.Slice(offset, bytes), immediate});
    PostUnposted(stripe);
  }
}

void StripedReads::PostUnposted(Stripe& stripe) {
  for (; !stripe.unposted.empty() && stripe.posted.size() < stripe.depth;
       stripe.unposted.pop_front()) {
    const Piece& piece = stripe.posted.emplace_back(stripe.unposted.front());
    listener_.OnPosted(stripe.tag->Read(piece.into, piece.from, {.immediate = piece.immediate}));
  }
}

void StripedReads::Probe() {
  if (probing_ || !stripes_.front().posted.empty()) return;
  probing_ = true;
  listener_.OnPosted(first_.Read(LocalBuffer{}, RemoteBuffer{}, {.id = kProbeId}));
}

void StripedReads::DropUnposted() {
  for (Stripe& stripe : stripes_) stripe.unposted.clear();
}

// The number of stripes in one byte, and then four bytes for each.
std::vector<std::byte> StripedReads::ServedCounts() const {
  std::vector<std::byte> bytes(1 + stripes_.size() * sizeof(uint32_t));
  BigEndianWriter out(bytes.data());
  out.Put<uint8_t>(stripes_.size());
  for (const Stripe& stripe : stripes_) out.Put<uint32_t>(stripe.served);
  return bytes;
}

std::optional<std::span<const std::byte>> StripedReads::FinishServed(
    std::span<const std::byte> bytes) {
  if (bytes.empty()) return std::nullopt;
  BigEndianReader in(bytes.data());
  const size_t count = in.Get<uint8_t>();
  const size_t length = 1 + count * sizeof(uint32_t);
  if (length > bytes.size()) return std::nullopt;
  for (size_t i = 0; i < std::min(count, connected_); ++i) {
    Stripe& stripe = stripes_[i];
    const auto ahead = static_cast<int32_t>(in.Get<uint32_t>() - stripe.completed);
    const size_t whole = std::min<size_t>(std::max(ahead, 0), stripe.posted.size());
    while (stripe.finished_early < whole) {
      const Piece& piece = stripe.posted[stripe.finished_early++];
      CountPiece(piece.id, piece.immediate);
    }
  }
  return bytes.subspan(length);
}

StripedReads::Stripe& StripedReads::StripeOf(uint32_t qp_number) {
  const auto found = std::ranges::find(further_numbers_, qp_number);
  return stripes_[found == further_numbers_.end() ? 0 : 1 + (found - further_numbers_.begin())];
}

void StripedReads::HandleCompletion(const Completion& completion) {
  Stripe& stripe = StripeOf(completion.qp_number);
  if (completion.id == kProbeId) {
    probing_ = false;
  } else if (completion.operation == Operation::kRead) {
    const Piece piece = stripe.posted.front();
    stripe.posted.pop_front();
    ++stripe.completed;
    if (stripe.finished_early > 0) {
      --stripe.finished_early;
    } else {
      CountPiece(piece.id, piece.immediate);
    }
    PostUnposted(stripe);
  } else {
    ++stripe.served;
    listener_.OnPosted(stripe.tag->Receive({}));
    if (const auto immediate = completion.immediate) {
      CountPiece(*immediate & kTransferIdMask, *immediate);
    }
  }
}

void StripedReads::CountPiece(uint32_t id, uint32_t immediate) {
  const uint32_t pieces = 1 + (immediate >> kTransferIdBits);
  if (pieces > 1) {
    if (++pieces_done_[id] < pieces) return;
    pieces_done_.erase(id);
  }
  listener_.OnRead(id);
}

}  // namespace metaroce::gloo_transport
