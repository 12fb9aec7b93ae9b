#ifndef METAROCE_TRANSPORT_MESSAGE_RECEIVE_QUEUE_H_
#define METAROCE_TRANSPORT_MESSAGE_RECEIVE_QUEUE_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "base/ring.h"
#include "metaroce/request.h"
#include "transport/message/completion_sink.h"
#include "transport/message/failure.h"
#include "transport/message/queue_context.h"
#include "transport/message/shared_receives.h"
#include "transport/wire/sequence.h"

namespace metaroce::transport {

// How long a message that may be dropped waits for a receive. A program that has just run out of
// them may only be descheduled, while our thread goes on.
inline constexpr Duration kWaitForReceives = std::chrono::milliseconds(100);

// The receives of one tag, numbered by CSN (§3.4), and the order in which they complete (§3.3).
//
// With a shared queue, a message that arrives out of order also takes a receive for each CSN that
// it skipped. Otherwise the earlier messages, which it must wait for, might find none (§3.4.1).
//
// With `best_effort`, once messages have found no receive for a while, each gets one that discards
// it and has no completion. That ends when the program posts again.
class ReceiveQueue {
 public:
  struct Options {
    uint32_t depth = 0;
    bool unordered = false;
    SharedReceives* shared = nullptr;
    bool best_effort = false;
  };

  struct Result {
    uint64_t bytes = 0;
    std::optional<uint32_t> immediate = {};
    std::optional<uint32_t> invalidate_key = {};
    Operation operation = Operation::kReceive;
    bool solicited = false;
    uint32_t source_qp_number = 0;
  };

  ReceiveQueue(QueueContext& context, CompletionSink& sink, const Options& options);

  // Says which CSN the oldest receive has, whether or not it is posted yet.
  void Start(wire::Csn first) { oldest_ = first; }

  absl::Status Post(std::span<const LocalBuffer> list, const ReceiveOptions& options);
  bool stopped() const { return flushed_.has_value(); }
  const absl::Status& error() const { return cause_; }
  bool empty() const { return receives_.empty(); }
  bool is_shared() const { return options_.shared != nullptr; }

  // The receives that have not completed, plus those still in the shared queue.
  size_t posted() const;
  // Whether a message has been refused for lack of a receive.
  bool peer_waits() const { return awaited_ && !stopped(); }

  // The CSN of the oldest receive that has not completed.
  wire::Csn oldest() const { return oldest_; }

  // The buffers for a message. If there are none, the peer is owed an RNR-Cancel once there are.
  PostedBuffers* Claim(wire::Csn csn);
  // Call when a packet has been refused.
  void OnRefused(Time now);
  // The buffers for a message that has claimed them before. No RNR-Cancel becomes due.
  PostedBuffers* Claimed(wire::Csn csn) {
    Receive* const receive = Find(csn);
    return receive == nullptr || receive->result || receive->deferred ? nullptr
                                                                      : &receive->posted.buffers;
  }
  // The Posted CSN to put in an RNR-Cancel (§4.10.1), if one is due.
  std::optional<wire::Csn> TakeRnrCancel();
  wire::Csn posted_csn() const;

  // Whether this message may complete before the earlier ones have been placed.
  bool MayOvertake(wire::Csn csn, const Result& result);
  // Records the result, and completes the receive once it is next in order and not deferred.
  // Returns false if the receive is not claimed, or is smaller than `result.bytes`.
  bool Settle(wire::Csn csn, const Result& result);
  // A read with immediate defers its receive's completion until the response is acknowledged or has
  // failed.
  void Defer(wire::Csn csn);
  void EndDeferral(wire::Csn csn, const Failure* failure);

  // See ReceiveOptions::defer_errors.
  bool DefersErrors(wire::Csn csn) {
    const Receive* const receive = Find(csn);
    return receive != nullptr && receive->posted.options.defer_errors;
  }
  // For a datagram. The receive must have been claimed, and the queue goes on.
  void FailOldest(const Failure& failure);
  // Fails the receive `failed`, if given, and flushes the others and any posted later (§5.3.3).
  void Stop(const Failure& failure, std::optional<wire::Csn> failed = {});
  // May be called after Stop().
  void FreeMemory() { receives_ = {}; }

 private:
  struct Receive {
    PostedReceive posted;
    std::optional<Result> result;
    bool deferred = false;
    bool response_failed = false;
    bool completed = false;
  };

  Receive* Find(wire::Csn csn) {
    return csn.Since(oldest_) < receives_.size() ? &receives_[csn.Since(oldest_)] : nullptr;
  }
  Receive& Add();
  bool Draw(wire::Csn csn);
  bool AddDiscarding(wire::Csn csn);
  void CompleteWhatMay(Receive& changed);
  void Complete(Receive& receive, const Failure* failure);

  QueueContext& context_;
  CompletionSink& sink_;
  Options options_;
  Ring<Receive> receives_;
  uint32_t pending_ = 0;    // Not yet completed.
  UnpolledSlots unpolled_;  // The shared queue's, if there is one.
  wire::Csn oldest_;
  std::optional<wire::Csn> awaited_;  // The lowest CSN refused since the last RNR-Cancel.
  // With `best_effort`: the first and the latest refusal since the program last posted.
  std::optional<std::pair<Time, Time>> refusals_;
  std::optional<Failure> response_failure_;
  std::optional<Failure> flushed_;
  absl::Status cause_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_RECEIVE_QUEUE_H_
