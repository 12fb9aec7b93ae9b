#include "tools/validate/ranks.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/net/ip_address.h"
#include "base/net/wait.h"
#include "base/status.h"
#include "lib/command/console.h"

namespace metaroce::validate {
namespace {

// A message is a run of LENGTH:BYTES, or this mark and a cause.
constexpr const char* kFailureMark = "!";
constexpr const char* kGreeting = "metaroce validate 2";
constexpr const char* kGreetingOfAnyRelease = "metaroce validate ";
// Rank 0 knows best who is missing, so the others wait longer than it does.
constexpr Duration kGrace = std::chrono::seconds(15);

std::string Pack(const Fields& fields) {
  std::string message;
  for (const std::string& field : fields) absl::StrAppend(&message, field.size(), ":", field);
  return message;
}

// Gives no fields if the message is malformed.
Fields Unpack(absl::string_view message) {
  Fields fields;
  while (!message.empty()) {
    const size_t colon = message.find(':');
    size_t length = 0;
    if (colon == absl::string_view::npos || !absl::SimpleAtoi(message.substr(0, colon), &length) ||
        length >= message.size() - colon) {
      return {};
    }
    fields.emplace_back(message.substr(colon + 1, length));
    message.remove_prefix(colon + 1 + length);
  }
  return fields;
}

absl::Status OutOfStep(int rank) {
  return absl::InternalError(absl::StrCat("rank ", rank, " is out of step"));
}

}  // namespace

absl::Status Ranks::Meet(const std::string& flags, const std::function<void(uint16_t)>& listening) {
  if (rank() == 0) {
    METAROCE_ASSIGN_OR_RETURN(Listener listener,
                              Listener::Open(meeting_.bind, meeting_.port, config_));
    listening(listener.port());
    METAROCE_RETURN_IF_ERROR(Welcome(listener, flags));
    return Barrier();
  }
  absl::StatusOr<Channel> channel =
      Channel::Connect(meeting_.root, meeting_.port, config_, timeout());
  if (!channel.ok()) {
    return absl::UnavailableError(absl::StrCat("rank 0 is missing: ", channel.status().message()));
  }
  METAROCE_RETURN_IF_ERROR(channel->Send(Pack({kGreeting, absl::StrCat(rank()), flags})));
  channels_.emplace(0, *std::move(channel));
  absl::Status met = Barrier();
  if (!absl::IsInternal(met)) return met;
  return absl::FailedPreconditionError(absl::StrCat(
      channels_.at(0).peer(), " runs another command than validate; check --root and --port"));
}

absl::Status Ranks::Welcome(Listener& listener, const std::string& flags) {
  const Deadline deadline(timeout());
  while (std::ssize(channels_) + 1 < size()) {
    absl::StatusOr<Channel> caller = listener.AcceptSender(deadline.remaining());
    if (absl::IsDeadlineExceeded(caller.status())) return Missing();
    METAROCE_RETURN_IF_ERROR(caller.status());
    const Fields hello = Unpack(caller->Receive(Duration::zero()).value_or(""));
    if (hello.size() == 3 && hello[0].starts_with(kGreetingOfAnyRelease)) {
      METAROCE_RETURN_IF_ERROR(Admit(*std::move(caller), hello, flags));
      continue;
    }
    // It cannot be one of the ranks, so they are still awaited. Any answer tells it of the mistake.
    caller->Send(Pack({kGreeting}), Duration::zero()).IgnoreError();
    cli::PrintNote(absl::StrCat("metaroce: warning: the client at ", caller->peer(),
                                " runs another command than validate; check its --port"));
    if (deadline.passed()) return Missing();
  }
  return absl::OkStatus();
}

absl::Status Ranks::Admit(Channel channel, const Fields& hello, const std::string& flags) {
  int rank = 0;
  std::string fault;
  if (hello[0] != kGreeting) {
    fault = "runs another release than rank 0; run the same on every host";
  } else if (hello[2] != flags) {
    fault = absl::StrCat("has ", hello[2], ", but rank 0 has ", flags);
  } else if (!absl::SimpleAtoi(hello[1], &rank) || rank <= 0 || rank >= size()) {
    fault = "is out of range";
  } else if (channels_.contains(rank)) {
    fault = absl::StrCat("is at ", channels_.at(rank).peer(), " too");
  } else {
    channels_.emplace(rank, std::move(channel));
    return absl::OkStatus();
  }
  const std::string cause = absl::StrCat("rank ", hello[1], " at ", channel.peer(), " ", fault);
  channel.Send(kFailureMark + cause).IgnoreError();
  refused_ = std::move(channel);
  return absl::InvalidArgumentError(cause);
}

absl::Status Ranks::Missing() const {
  std::vector<int> missing;
  for (int rank = 1; rank < size(); ++rank) {
    if (!channels_.contains(rank)) missing.push_back(rank);
  }
  return absl::DeadlineExceededError(absl::StrCat(
      missing.size() == 1 ? "rank " : "ranks ", absl::StrJoin(missing, ", "), " of ", size(),
      " did not join within ", std::chrono::duration<double>(timeout()).count(),
      " s; check --root, --port and any firewall there, or raise --timeout"));
}

absl::StatusOr<Fields> Ranks::Hear(int rank, Duration timeout) {
  const absl::StatusOr<std::string> message = channels_.at(rank).Receive(timeout);
  if (!message.ok()) {
    return absl::UnavailableError(
        absl::StrCat("lost rank ", rank, ": ", message.status().message()));
  }
  absl::string_view text = *message;
  if (absl::ConsumePrefix(&text, kFailureMark)) return absl::AbortedError(text);
  return Unpack(text);
}

absl::StatusOr<std::vector<Fields>> Ranks::Share(const Fields& ours) {
  Fields all = ours;
  if (rank() == 0) {
    const Deadline deadline(timeout());
    for (int rank = 1; rank < size(); ++rank) {
      METAROCE_ASSIGN_OR_RETURN(const Fields theirs, Hear(rank, deadline.remaining()));
      if (theirs.size() != ours.size()) return OutOfStep(rank);
      all.insert(all.end(), theirs.begin(), theirs.end());
    }
  }
  // A send that fails is not reported, because the next receive says more: why the peer left.
  const std::string message = Pack(all);
  for (auto& [rank, channel] : channels_) channel.Send(message, timeout()).IgnoreError();
  if (rank() != 0) {
    METAROCE_ASSIGN_OR_RETURN(all, Hear(0, timeout() + kGrace));
    if (all.size() != ours.size() * size()) return OutOfStep(0);
  }
  std::vector<Fields> by_rank(size());
  for (size_t i = 0; i < all.size(); ++i) by_rank[i / ours.size()].push_back(std::move(all[i]));
  return by_rank;
}

// A rank on the root's host may have reached it over loopback, as when its name means 127.0.1.1
// there. If there are other hosts, it takes the address at which they reached the root.
absl::StatusOr<std::string> Ranks::AgreeOnLocalHost() {
  const auto is_loopback = [](const std::string& host) {
    return IsLoopback(ParseIpAddress(host).value_or(IpAddress()));
  };
  std::string ours;
  for (const auto& [rank, channel] : channels_) {
    if (ours.empty() || is_loopback(ours)) ours = channel.local_host();
  }
  METAROCE_ASSIGN_OR_RETURN(const std::vector<Fields> all, Share({ours}));
  const std::string& roots = all[0][0];
  return is_loopback(ours) && !is_loopback(roots) ? roots : ours;
}

void Ranks::Abort(const absl::Status& cause) {
  // An Aborted status came from another rank, and names it already.
  const std::string origin = absl::IsAborted(cause) ? "" : absl::StrCat("on rank ", rank(), ": ");
  const std::string message = absl::StrCat(kFailureMark, origin, cause.message());
  for (auto& [rank, channel] : channels_) channel.Send(message, kGrace).IgnoreError();
}

void Ranks::Leave() {
  const auto root = channels_.find(0);
  if (root == channels_.end()) return;
  const Deadline deadline(kGrace);
  while (root->second.Receive(deadline.remaining()).ok()) {
  }
}

}  // namespace metaroce::validate
