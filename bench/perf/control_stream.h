// The messages of control.h, each once and in order, although the plane under their TCP connection
// may fail. Both ends number them, and heartbeats say how many have been received. While TCP brings
// nothing, an end also sends the unconfirmed ones on a QP, and listens there.

#ifndef METAROCE_BENCH_PERF_CONTROL_STREAM_H_
#define METAROCE_BENCH_PERF_CONTROL_STREAM_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "bench/perf/backup_tag.h"
#include "metaroce/channel.h"

namespace metaroce::bench {

class ControlStream {
 public:
  // No other message may begin with it.
  static constexpr char kHeartbeat = 'H';

  explicit ControlStream(Channel channel);

  const Channel& channel() const { return channel_; }
  Time last_heard() const { return last_heard_; }

  // Counts a message that was taken from the channel before this object had it.
  void CountReceived() {
    ++received_;
    ++received_on_tcp_;
  }

  // Each size has new QPs. The earlier backup must stay until the peer has the new one too.
  void AddBackup(std::unique_ptr<BackupTag> backup) { backups_.push_back(std::move(backup)); }
  void DropEarlierBackups();

  // A failure shows in Receive(), after what the peer had to say.
  void Send(std::string message);
  // It may return early with nothing. An error is the channel's, once no backup works either.
  absl::StatusOr<std::optional<std::string>> Receive(Duration timeout);

  void SendHeartbeat();
  // Whether the peer is known to have all our messages but heartbeats.
  bool delivered() const;

 private:
  bool NeedsBackup() const;
  void FeedBackups();
  absl::StatusOr<std::optional<std::string>> ReceiveAny(Duration timeout);
  std::optional<std::string> ReceiveFromBackups(Duration timeout);
  uint64_t sent() const { return confirmed_ + unconfirmed_.size(); }

  Channel channel_;
  std::vector<std::unique_ptr<BackupTag>> backups_;
  std::deque<std::string> unconfirmed_;
  uint64_t confirmed_ = 0;
  uint64_t sent_before_heartbeats_ = 0;  // Up to the last message that was not one.
  uint64_t received_ = 0;
  uint64_t received_on_tcp_ = 0;
  Time last_heartbeat_;
  Time last_heard_;
  Time last_heard_on_tcp_;
  bool sends_on_tcp_ = true;  // Until one fails, which would leave a gap in the numbers.
  bool heard_on_backup_ = false;
  absl::Status tcp_error_;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_CONTROL_STREAM_H_
