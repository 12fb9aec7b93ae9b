// The reads that move large transfers between two ranks, in both directions.
//
// A transfer is cut into pieces, and each piece is one read on another "stripe". The first stripe
// is a tag of the ranks' main queue pair. Each further one is a queue pair on another shard, made
// only when a transfer is large enough to use it: each end then sends the other its addresses,
// once, and they connect as many as both have. Until then transfers go whole on the first stripe.
//
// Each read has an immediate, so it completes at both ends. Every call needs the dispatcher's lock.

#ifndef METAROCE_LIB_ADAPTERS_GLOO_STRIPED_READS_H_
#define METAROCE_LIB_ADAPTERS_GLOO_STRIPED_READS_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "lib/adapters/gloo/further_shards.h"
#include "metaroce/queue_pair.h"

namespace metaroce::gloo_transport {

// An immediate has a transfer's id in its low bits, and the number of pieces less one in the rest.
inline constexpr int kTransferIdBits = 28;
inline constexpr uint32_t kTransferIdMask = (1U << kTransferIdBits) - 1;
static_assert(kMaxStripes <= 1U << (32 - kTransferIdBits));

class StripedReads {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // All pieces of a transfer have been read, by us or by the peer. The id is ours.
    virtual void OnRead(uint32_t id) = 0;
    // Gets the result of each post.
    virtual void OnPosted(const absl::Status& status) = 0;
  };

  // Whether a transfer of this size would use further stripes.
  static bool IsWorthCutting(size_t bytes);
  static absl::StatusOr<Tag> CreateFirstStripe(QueuePair& main, CompletionQueue& cq);

  StripedReads(Listener& listener, FurtherShards& shards, Tag first);
  StripedReads(const StripedReads&) = delete;
  StripedReads& operator=(const StripedReads&) = delete;
  ~StripedReads() { shards_.OnQueuePairsDestroyed(further_.size()); }

  // Makes further stripes, up to `stripes` in all, and returns their addresses for the peer.
  std::vector<std::byte> Open(uint32_t stripes, ProtectionDomain& domain,
                              const TransportConfig& transport);
  // Takes what the peer's Open() returned.
  absl::Status Connect(std::span<const std::byte> addresses);
  const std::deque<QueuePair>& further() const { return further_; }

  // It queues without limit.
  void Read(uint32_t id, const LocalBuffer& into, uint32_t peer_id, const RemoteBuffer& from);
  // Posts an empty read on the first stripe, unless a read is pending there.
  void Probe();
  void DropUnposted();

  // A read that has all its bytes still waits for the ack of its request, which may be lost as the
  // peer leaves. So a rank that leaves says how many reads it has served on each stripe.
  std::vector<std::byte> ServedCounts() const;
  // Finishes the reads that the counts at the start of `bytes` cover. Returns what follows those
  // counts, or nothing if they are malformed.
  std::optional<std::span<const std::byte>> FinishServed(std::span<const std::byte> bytes);

  // Takes a successful completion of any stripe.
  void HandleCompletion(const Completion& completion);

 private:
  struct Piece {
    uint32_t id;
    LocalBuffer into;
    RemoteBuffer from;
    uint32_t immediate;
  };

  struct Stripe {
    Tag* tag;
    uint32_t depth;
    std::deque<Piece> unposted = {};
    std::deque<Piece> posted = {};
    // How many at the front of `posted` FinishServed() has counted already.
    size_t finished_early = 0;
    // Running counts, which wrap, of our reads that have completed and of the peer's.
    uint32_t completed = 0;
    uint32_t served = 0;
  };

  Stripe& StripeOf(uint32_t qp_number);
  void PostUnposted(Stripe& stripe);
  void CountPiece(uint32_t id, uint32_t immediate);

  Listener& listener_;
  FurtherShards& shards_;
  Tag first_;
  std::deque<QueuePair> further_;
  std::vector<uint32_t> further_numbers_;
  std::deque<Stripe> stripes_;
  size_t connected_ = 1;  // How many of `stripes_` can carry reads.
  size_t next_stripe_ = 0;
  // For each transfer of several pieces that is partly done, how many are done.
  std::unordered_map<uint32_t, uint32_t> pieces_done_;
  bool probing_ = false;
};

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_ADAPTERS_GLOO_STRIPED_READS_H_
