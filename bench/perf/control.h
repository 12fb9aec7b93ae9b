// The conversation between the two ends, over a ControlStream. The client opens with kParameters.
// Then, for each size, both send kAddress for each QP, kBuffer, kReady, perhaps a kSent for each
// thread, kDone and kTally.
//
// An end that fails skips ahead to its kTally, which carries the error and interrupts whatever the
// peer is waiting for. Heartbeats tell a peer that is busy from one that is stopped or cut off.

#ifndef METAROCE_BENCH_PERF_CONTROL_H_
#define METAROCE_BENCH_PERF_CONTROL_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "bench/perf/control_stream.h"
#include "bench/perf/result.h"
#include "metaroce/channel.h"
#include "metaroce/config.h"

namespace metaroce::bench {

// The first byte of a message.
enum class Message : char {
  kParameters = 'P',
  kAddress = 'A',
  kBuffer = 'B',
  kReady = 'R',
  kSent = 'S',
  kDone = 'D',
  kTally = 'T',
};

class Control {
 public:
  // `peer_role` is for errors, and `timeout` is the setting of that name.
  Control(Channel channel, Role peer_role, Duration timeout = TransportConfig().timeout);

  const Channel& channel() const { return stream_.channel(); }
  ControlStream& stream() { return stream_; }

  // Makes waiting call `work` over and over instead of sleeping.
  void WorkWhileWaiting(std::function<void()> work) { work_ = std::move(work); }

  // A failure to send shows in the next call that listens, after what the peer had to say.
  void Send(Message kind, std::string_view body = {});
  absl::StatusOr<std::string> Expect(Message kind);
  absl::Status Barrier(Message kind);

  // Several threads may call the next four at once, and no other member meanwhile.

  // Fails if the peer has failed, died or long been silent, or after Fail(). It does not block.
  absl::Status Check();
  // Unless `status` is OK, it stops the other threads of this end.
  void Fail(const absl::Status& status);

  // How many messages a thread sent in all. A run that the clock ends has no other way to know.
  void AnnounceSent(uint32_t thread, uint64_t messages);
  std::optional<uint64_t> peer_sent(uint32_t thread) const {
    const uint64_t sent = peer_sent_[thread];
    return sent != kUnknown ? std::optional(sent) : std::nullopt;
  }

  // The first error that Fail() was given.
  const absl::Status& failure() const { return failure_; }

  // Ends one size, however it went. Fills in both tallies, and returns the first cause of failure.
  absl::Status Conclude(const absl::Status& status, Result& result);
  // Waits a little for the peer to get our last message, which only this process could send again.
  void Leave();

 private:
  static constexpr uint64_t kUnknown = UINT64_MAX;

  void ForgetSent();
  // Takes in at most one message. Returns whether there was one.
  absl::StatusOr<bool> Listen(Duration timeout);
  absl::Status Accept(Message kind, std::string body);
  absl::Status WaitABit();
  absl::Status PeerFailure() const;
  absl::Status Confused() const;

  ControlStream stream_;
  std::string peer_name_;
  std::function<void()> work_;
  Duration silence_limit_;
  // The peer can be one step ahead of us, and no more.
  std::optional<std::pair<Message, std::string>> early_;
  std::array<std::atomic<uint64_t>, kMaxShards> peer_sent_;
  std::optional<Tally> peer_tally_;
  // Why nothing more can be heard.
  absl::Status lost_;
  absl::Status failure_;
  std::mutex mutex_;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_CONTROL_H_
