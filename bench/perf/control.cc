#include "bench/perf/control.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/status.h"
#include "bench/perf/encoding.h"
#include "bench/support/ends.h"

namespace metaroce::bench {
namespace {

// Beyond `timeout`. A peer sends no heartbeat while it fills or checks one message, which may be a
// gigabyte.
constexpr Duration kSilenceMargin = std::chrono::seconds(30);
// How long an end that has failed waits for the peer's figures.
constexpr Duration kPartingLimit = std::chrono::seconds(2);
constexpr Duration kControlSleep = std::chrono::milliseconds(100);

}  // namespace

Control::Control(Channel channel, Role peer_role, Duration timeout)
    : stream_(std::move(channel)),
      peer_name_(absl::StrCat(peer_role == Role::kClient ? "the client at " : "the server at ",
                              stream_.channel().peer())),
      silence_limit_(timeout + kSilenceMargin) {
  ForgetSent();
}

void Control::ForgetSent() {
  for (std::atomic<uint64_t>& sent : peer_sent_) sent = kUnknown;
}

void Control::Send(Message kind, std::string_view body) {
  stream_.Send(std::string(1, static_cast<char>(kind)).append(body));
}

absl::StatusOr<std::string> Control::Expect(Message kind) {
  while (!early_) {
    METAROCE_RETURN_IF_ERROR(PeerFailure());
    if (peer_tally_) return Confused();
    METAROCE_RETURN_IF_ERROR(WaitABit());
  }
  auto [arrived, body] = *std::exchange(early_, std::nullopt);
  if (arrived != kind) return Confused();
  return body;
}

absl::Status Control::Barrier(Message kind) {
  Send(kind);
  return Expect(kind).status();
}

absl::Status Control::Check() {
  const std::lock_guard hold(mutex_);
  METAROCE_RETURN_IF_ERROR(failure_);
  for (bool heard = true; heard;) {
    METAROCE_RETURN_IF_ERROR(PeerFailure());
    METAROCE_ASSIGN_OR_RETURN(heard, Listen(Duration::zero()));
  }
  return absl::OkStatus();
}

void Control::Fail(const absl::Status& status) {
  const std::lock_guard hold(mutex_);
  failure_.Update(status);
}

// The first thread leaves out its number.
void Control::AnnounceSent(uint32_t thread, uint64_t messages) {
  const std::lock_guard hold(mutex_);
  Send(Message::kSent, thread == 0 ? absl::StrCat(messages) : absl::StrCat(messages, " ", thread));
}

absl::Status Control::Conclude(const absl::Status& status, Result& result) {
  if (PeerFailure().ok()) result.ours.error = std::string(status.message());
  Send(Message::kTally, Encode(result.ours));

  const Time deadline = status.ok() ? kNever : Now() + kPartingLimit;
  absl::Status waited;
  while (!peer_tally_ && waited.ok() && Now() < deadline) {
    early_.reset();
    waited = WaitABit();
  }
  absl::Status first = status;
  first.Update(PeerFailure());
  first.Update(waited);
  result.peers = std::exchange(peer_tally_, std::nullopt);
  ForgetSent();
  return first;
}

void Control::Leave() {
  stream_.SendHeartbeat();
  const Time deadline = Now() + kPartingLimit;
  while (!stream_.delivered() && Now() < deadline && WaitABit().ok()) {
  }
}

absl::StatusOr<bool> Control::Listen(Duration timeout) {
  METAROCE_RETURN_IF_ERROR(lost_);
  const absl::StatusOr<std::optional<std::string>> received = stream_.Receive(timeout);
  const std::optional<std::string> message = received.value_or(std::nullopt);
  if (message) {
    lost_ = CheckCommandOfServer(channel(), *message);
    METAROCE_RETURN_IF_ERROR(lost_);
    lost_ = message->empty() ? Confused()
                             : Accept(static_cast<Message>(message->front()), message->substr(1));
  } else if (!received.ok()) {
    // The channel's error names the peer too.
    const std::string cause =
        absl::StrReplaceAll(received.status().message(), {{channel().peer(), "it"}});
    lost_ = absl::UnavailableError(absl::StrCat("lost ", peer_name_, ": ", cause));
  } else if (Now() - stream_.last_heard() > silence_limit_) {
    lost_ = absl::UnavailableError(absl::StrCat(peer_name_, " has been silent for ",
                                                silence_limit_ / std::chrono::seconds(1), " s"));
  }
  METAROCE_RETURN_IF_ERROR(lost_);
  return message.has_value();
}

absl::Status Control::Accept(Message kind, std::string body) {
  if (kind == Message::kSent) {
    const std::pair<std::string, std::string> words = absl::StrSplit(body, ' ');
    uint64_t messages = 0;
    uint32_t thread = 0;
    if (!absl::SimpleAtoi(words.first, &messages) ||
        !(words.second.empty() || absl::SimpleAtoi(words.second, &thread)) ||
        thread >= kMaxShards) {
      return Confused();
    }
    peer_sent_[thread] = messages;
    return absl::OkStatus();
  }
  if (kind == Message::kTally) {
    METAROCE_ASSIGN_OR_RETURN(peer_tally_, DecodeTally(body));
    return absl::OkStatus();
  }
  if (early_) return Confused();
  early_.emplace(kind, std::move(body));
  return absl::OkStatus();
}

absl::Status Control::WaitABit() {
  if (work_) work_();
  return Listen(work_ ? Duration::zero() : kControlSleep).status();
}

absl::Status Control::PeerFailure() const {
  if (!peer_tally_ || peer_tally_->error.empty()) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(peer_name_, " failed: ", peer_tally_->error));
}

absl::Status Control::Confused() const {
  return absl::FailedPreconditionError(absl::StrCat(
      peer_name_,
      " sent something unexpected; run the same version of metaroce perf at both ends"));
}

}  // namespace metaroce::bench
