#include "bench/perf/control_stream.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/status.h"

namespace metaroce::bench {
namespace {

constexpr Duration kHeartbeatInterval = std::chrono::milliseconds(300);
// A peer that is only busy looks the same, which costs a few packets.
constexpr Duration kTcpSilence = std::chrono::seconds(1);
// Only one backup can be waited for, and TCP not meanwhile.
constexpr Duration kBackupWait = std::chrono::milliseconds(2);

bool Works(const std::unique_ptr<BackupTag>& backup) { return !backup->failed(); }

}  // namespace

ControlStream::ControlStream(Channel channel)
    : channel_(std::move(channel)),
      last_heartbeat_(Now()),
      last_heard_(last_heartbeat_),
      last_heard_on_tcp_(last_heartbeat_) {}

void ControlStream::DropEarlierBackups() {
  if (!backups_.empty()) backups_.erase(backups_.begin(), backups_.end() - 1);
}

bool ControlStream::NeedsBackup() const {
  return (!sends_on_tcp_ || !tcp_error_.ok() || Now() - last_heard_on_tcp_ > kTcpSilence) &&
         std::ranges::any_of(backups_, Works);
}

void ControlStream::Send(std::string message) {
  // With a backup, a dead connection whose buffer is full must not hold up the run.
  const Duration patience = backups_.empty() ? Channel::kDefaultTimeout : kTcpSilence;
  sends_on_tcp_ = sends_on_tcp_ && channel_.Send(message, patience).ok();
  if (!message.starts_with(kHeartbeat)) sent_before_heartbeats_ = sent() + 1;
  unconfirmed_.push_back(std::move(message));
  if (NeedsBackup()) FeedBackups();
}

void ControlStream::SendHeartbeat() {
  last_heartbeat_ = Now();
  Send(kHeartbeat + absl::StrCat(received_));
}

void ControlStream::FeedBackups() {
  for (const std::unique_ptr<BackupTag>& backup : backups_) {
    const uint64_t number = std::max(backup->next_number(), confirmed_);
    if (!backup->sending() && number < sent())
      backup->Send(number, unconfirmed_[number - confirmed_]);
  }
}

bool ControlStream::delivered() const {
  const auto is_done = [&](const std::unique_ptr<BackupTag>& backup) {
    return !backup->sending() && backup->next_number() == sent();
  };
  return confirmed_ >= sent_before_heartbeats_ ||
         (NeedsBackup() && std::ranges::any_of(backups_, is_done));
}

absl::StatusOr<std::optional<std::string>> ControlStream::Receive(Duration timeout) {
  if (Now() - last_heartbeat_ > kHeartbeatInterval) SendHeartbeat();
  METAROCE_ASSIGN_OR_RETURN(std::optional<std::string> message, ReceiveAny(timeout));
  while (message) {
    ++received_;
    last_heard_ = Now();
    if (!message->starts_with(kHeartbeat)) break;
    uint64_t count = 0;
    if (!absl::SimpleAtoi(message->substr(1), &count)) count = 0;
    for (; confirmed_ < count && !unconfirmed_.empty(); ++confirmed_) unconfirmed_.pop_front();
    METAROCE_ASSIGN_OR_RETURN(message, ReceiveAny(Duration::zero()));
  }
  return message;
}

absl::StatusOr<std::optional<std::string>> ControlStream::ReceiveAny(Duration timeout) {
  while (tcp_error_.ok()) {
    absl::StatusOr<std::string> message =
        channel_.Receive(NeedsBackup() ? Duration::zero() : timeout);
    if (absl::IsDeadlineExceeded(message.status())) break;
    tcp_error_ = message.status();
    if (!message.ok()) break;
    last_heard_on_tcp_ = Now();
    if (received_on_tcp_++ == received_) return *std::move(message);
  }
  // A connection that was working ends only with the peer. One that was cut ends by its timers.
  if (!tcp_error_.ok() && !(heard_on_backup_ && NeedsBackup())) return tcp_error_;
  if (!NeedsBackup()) return std::nullopt;
  return ReceiveFromBackups(std::min(timeout, kBackupWait));
}

std::optional<std::string> ControlStream::ReceiveFromBackups(Duration timeout) {
  for (const std::unique_ptr<BackupTag>& backup : backups_) {
    for (Duration wait = timeout; !backup->failed(); wait = Duration::zero()) {
      FeedBackups();
      const bool was_sending = backup->sending();
      std::optional<BackupTag::Numbered> message = backup->Receive(wait);
      if (!message && backup->sending() == was_sending) break;
      heard_on_backup_ = heard_on_backup_ || message.has_value();
      if (message && message->number == received_) return std::move(message->text);
    }
  }
  return std::nullopt;
}

}  // namespace metaroce::bench
