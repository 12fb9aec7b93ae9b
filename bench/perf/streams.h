#ifndef METAROCE_BENCH_PERF_STREAMS_H_
#define METAROCE_BENCH_PERF_STREAMS_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "bench/perf/control.h"
#include "bench/perf/parameters.h"
#include "bench/perf/pattern.h"
#include "bench/perf/result.h"
#include "bench/perf/slots.h"
#include "metaroce/metaroce.h"

namespace metaroce::bench {

// What a completion meant. It travels in the request's id.
struct Event {
  enum class Kind : uint32_t { kSent, kArrived, kCreditSent, kCreditArrived };

  static Event Of(const Completion& completion) {
    return {static_cast<Kind>(completion.id >> 32), static_cast<uint32_t>(completion.id)};
  }
  uint64_t id() const { return static_cast<uint64_t>(kind) << 32 | qp; }

  Kind kind = Kind::kSent;
  uint32_t qp = 0;
};

// How an end learns that a message has come.
enum class Arrival : uint8_t {
  kUnnoticed,
  kLastByte,  // Only for one packet: the packets of a longer write land in any order.
  kCompletion,
};

// One thread's QPs and buffers for one message size. It posts messages, keeps receives posted, and
// fills and checks payloads. The functions of loops.h decide when to post.
class Streams {
 public:
  // Every method but FailFast(), Open() and Record() needs Open() to have succeeded.
  Streams(Device& device, const ThreadPlan& part, Role role);

  // Call before Open(). Unless the user has set `timeout`, the first QP then gives up within
  // seconds on a path that has never worked. One that has worked may be in an outage.
  void FailFast() { fails_fast_ = device_.config().transport.timeout == TransportConfig().timeout; }
  void RestoreTimeoutIfAnswered();

  // Connects to the peer's Streams, and posts the first receives.
  absl::Status Open(Control& control);
  // One more QP on the same completion queue, connected to the one that the peer makes this way.
  absl::StatusOr<QueuePair> ConnectQueuePair(Control& control, uint32_t depth,
                                             uint32_t receive_depth);
  absl::StatusOr<std::unique_ptr<BackupTag>> OpenBackupTag() {
    return BackupTag::Open(device_, domain_, streams_.front().qp);
  }

  // Posts a QP's next messages.
  absl::Status Post(uint32_t qp, uint64_t count);
  // Takes a completion of kSent or kArrived. What came is checked, and a receive posted again.
  absl::Status Complete(const Completion& completion);
  // With Arrival::kLastByte, takes a QP's next message if it is there. It calls no library.
  bool TakeByLastByte(uint32_t qp);
  // Looks for writes to a wrong address, or late ones, once everything has arrived, and checks the
  // counters against the number of requests that the peer sent.
  absl::Status CheckAtEnd(uint64_t peer_sent);

  // Adds its counts.
  void Record(Tally& tally) const;

  uint32_t thread() const { return thread_; }
  const Parameters& parameters() const { return parameters_; }
  const Plan& plan() const { return plan_; }
  Role role() const { return role_; }
  Arrival arrival() const { return arrival_; }
  uint32_t mtu() const { return streams_.front().qp.mtu(); }
  Duration round_trip() const { return streams_.front().qp.send_state().smoothed_rtt; }
  // Bits 16 to 23 of a QP number tell a device's shards apart.
  uint32_t shard() const { return streams_.front().qp.number() >> 16; }
  uint32_t peer_shard() const { return peer_shard_; }
  uint32_t max_reads() const { return max_reads_; }
  CompletionQueue& cq() { return *cq_; }  // NOLINT(bugprone-unchecked-optional-access)

  uint64_t posted(uint32_t qp) const { return streams_[qp].posted; }
  uint64_t pending(uint32_t qp) const { return streams_[qp].posted - streams_[qp].completed; }
  // Over all QPs.
  uint64_t posted() const { return posted_; }
  uint64_t completed() const { return completed_; }
  uint64_t arrived() const { return arrived_; }

  // After which the queue pairs give up by themselves.
  Duration longest_timeout() const { return longest_timeout_; }

 private:
  struct Stream {
    QueuePair qp;
    uint64_t posted = 0;
    uint64_t completed = 0;
    uint64_t arrived = 0;
  };

  struct Buffers {
    Slots slots;
    MemoryRegion region;

    LocalBuffer operator[](size_t slot) const {
      return region.Slice(slots.Offset(slot), slots[slot].size());
    }
  };

  absl::StatusOr<std::unique_ptr<Buffers>> MakeBuffers(size_t count, size_t size, Access access);
  absl::Status PrepareToPush();
  absl::Status PrepareToFetch();
  absl::Status PrepareToReceive();
  void DescribePush(uint32_t qp, uint64_t message, WorkRequest& request);
  void DescribeFetch(uint32_t qp, uint64_t message, WorkRequest& request);
  absl::Status PostReceive(uint32_t qp, uint64_t message);
  absl::Status CheckArrival(uint32_t qp, const Completion& completion) const;
  absl::Status CheckSlot(uint32_t qp, uint64_t message, size_t slot) const;
  absl::Status CheckBytes(uint32_t qp, uint64_t message, size_t slot) const;
  absl::Status CheckOriginal(uint32_t qp, uint64_t message, size_t slot) const;
  absl::Status CheckLastArrivals() const;
  absl::Status CheckCounters(uint64_t peer_sent) const;
  size_t SlotOf(uint32_t qp, uint64_t message) const;
  // Every QP of the run, in each direction, has a stream of patterns of its own.
  uint64_t StreamOf(Role source, uint32_t qp) const {
    return uint64_t{first_qp_ + qp} * 2 + static_cast<uint64_t>(source);
  }
  Pattern PatternOf(Role sender, uint32_t qp, uint64_t message) const {
    return {StreamOf(sender, qp), message};
  }
  absl::Status Wrong(uint32_t qp, uint64_t message, const std::string& how) const;

  Device& device_;
  uint32_t thread_;
  uint32_t first_qp_;
  Parameters parameters_;
  Plan plan_;
  Role role_;
  Arrival arrival_ = Arrival::kUnnoticed;
  uint32_t peer_shard_ = 0;
  uint32_t max_reads_ = 0;
  Duration longest_timeout_ = Duration::zero();
  bool fails_fast_ = false;

  ProtectionDomain domain_;
  std::optional<CompletionQueue> cq_;
  // Bytes go from one end's source to the other's target, whichever of the two asks.
  std::unique_ptr<Buffers> source_;
  std::unique_ptr<Buffers> target_;
  RemoteBuffer remote_;
  std::vector<Stream> streams_;
  std::array<WorkRequest, 64> list_;  // What is being posted.

  uint64_t posted_ = 0;
  uint64_t completed_ = 0;
  uint64_t arrived_ = 0;
  uint64_t wrong_ = 0;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_STREAMS_H_
