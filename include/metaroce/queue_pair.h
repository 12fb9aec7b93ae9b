#ifndef METAROCE_QUEUE_PAIR_H_
#define METAROCE_QUEUE_PAIR_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/address.h"
#include "metaroce/completion_queue.h"
#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "metaroce/handle.h"
#include "metaroce/shared_receive_queue.h"
#include "metaroce/tag.h"

namespace metaroce {

// For a queue pair and its tag 0, or for a further tag.
struct QueuePairOptions {
  // How many requests, and how many receives, may be pending at once: 1 to 32768.
  uint32_t send_depth = 1024;
  uint32_t receive_depth = 1024;
  // Where receives complete, if not with the requests.
  CompletionQueue* receive_cq = nullptr;
  // In place of receives of its own. Its buffers are judged by its own domain.
  SharedReceiveQueue* shared_receives = nullptr;
  // Each completes when it is done, whatever came before it (§3.3.2).
  bool unordered_requests = false;
  bool unordered_receives = false;
  // As in verbs: once either of the tag's queues has stopped, the other is flushed too. One
  // kTagError event then gives the cause, unless the program called Abort().
  bool fails_whole = false;
  // As in verbs: a request or receive keeps its slot until its completion is polled, and an
  // unsignalled request until a later one's is. By default an unpolled completion keeps its
  // slot only while its completion queue has no room to spare, and never that of a shared queue.
  bool slots_until_polled = false;
  // A longer send is refused, as one over `max_msg_sz` is in verbs.
  uint64_t max_send_bytes = UINT64_MAX;
  // By default all tags start from the random numbers in their queue pair's address. Tag 0's
  // `first_sent` replaces those; any other tag's must be told to the peer's `first_received`.
  std::optional<FirstMessage> first_sent = {};
  std::optional<FirstMessage> first_received = {};
  // In place of the device's Config::transport. A profile still overrides what it names. A further
  // tag can have none of these last three.
  std::optional<TransportConfig> transport = {};
  // One of Config::profiles, or "" for none, whoever the peer is. By default Connect() chooses.
  std::optional<std::string> profile = {};
  // The QP number: any unused one of this device, such as a destroyed queue pair's. The queue pair
  // is then on the shard that the number belongs to.
  std::optional<uint32_t> number = {};
  // As UC in verbs: requests succeed even once the peer has failed or gone, and a message that
  // finds no receive for 100 ms is dropped. Reads and atomics are refused. Set it at both ends.
  bool best_effort = false;
};

// What may change at any time. Each is the setting of that name, and overrides a profile's.
struct Adjustment {
  std::optional<Duration> ack_timeout = {};
  std::optional<uint32_t> retry_count = {};
  std::optional<Duration> brnr_timeout = {};
  std::optional<Duration> brnr_backoff = {};
  std::optional<uint32_t> max_reads = {};
  // Which of remote write, read and atomic the peer may ask for, whatever the regions allow. At
  // first, all. Any other request is an invalid one.
  std::optional<Access> remote_access = {};
};

// A snapshot of a connection's sending side. All is zero unless it is connected.
struct SendState {
  uint32_t qwnd = 0;  // In packets, like the next.
  uint32_t in_flight = 0;
  uint32_t active_flows = 0;
  Duration smoothed_rtt = Duration::zero();
  Duration min_rtt = Duration::zero();
  uint32_t target_gbps = 0;  // The peer's rate hint.
  uint16_t planes = 0;       // Bit i: our plane i is usable for data to this peer.
};

// A reliable connection to one other queue pair, which also serves as its own tag 0. The connection
// lasts as long as any of its tags.
class QueuePair : public Tag {
 public:
  Address address() const;
  uint32_t number() const;
  // The payload of a full packet: the setting `mtu`, or the largest multiple of 8 that the planes
  // carry. Connect() may lower it to the peer's. It is a power of two with another implementation,
  // and so also from Discover() until the peer answers.
  uint32_t mtu() const;
  // The name of its profile; empty if it has none, or Connect() has yet to choose.
  std::string profile() const;
  // Its settings, with those of its profile, before any is lowered to suit the planes or the peer.
  TransportConfig config() const;
  // This queue pair's share of the device's counters, since it was made or reset.
  Counters counters() const;
  SendState send_state() const;

  // Pairs our planes with the peer's as `wiring` says: by default by position, as far as both have
  // them. It does not wait, and requests may be posted at once: they wait until the peer has
  // connected too. Unless its options name a profile, the queue pair takes the one with the longest
  // prefix that matches any of the peer's addresses.
  absl::Status Connect(const Address& peer);
  // Connects, and asks the peer for the rest of its address. Requests wait for the answer. The
  // peer must call Discover() too, or be another implementation.
  absl::Status Discover(const Contact& peer);

  // It lasts until Reset().
  absl::Status Adjust(const Adjustment& adjustment);

  // Adds a tag from 1 to 255, at any time. Its requests wait until the peer has that tag too. The
  // number of a destroyed tag is free again only after Reset().
  absl::StatusOr<Tag> CreateTag(uint8_t number, CompletionQueue& cq,
                                const QueuePairOptions& options = {});

  // Puts the queue pair in error, which flushes all its tags (§5.3.4).
  void Abort();

  // Flushes all its tags, and makes them and the queue pair as new, ready for Connect(). Its number
  // and address change.
  absl::Status Reset();

 private:
  friend class ProtectionDomain;

  explicit QueuePair(internal::Handle<internal::TagState> state) : Tag(std::move(state)) {}
};

}  // namespace metaroce

#endif  // METAROCE_QUEUE_PAIR_H_
