#include "transport/qp/diagnosis.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "transport/qp/connection_context.h"

namespace metaroce::transport {
namespace {

constexpr Duration kWarnAfter = std::chrono::seconds(2);
// Too many in a row to be answers lost at random.
constexpr uint32_t kLeastTimesAsked = 12;
// A peer that still waits asks more often than this.
constexpr Duration kLongestGap = std::chrono::seconds(1);
constexpr size_t kMostExplanations = 2;

std::string LikelyCauses(const ConnectionContext& context) {
  const ProviderInfo& info = context.engine.info;
  // An Address, or an answer, would have shown which keys the peer has.
  const bool key_in_doubt = !info.psp_key_ids.empty() && !context.has_wire_numbers();
  const uint32_t first = info.planes[0].port - info.instance;
  const std::string ports = absl::StrFormat(" (we need ports %d to %d both ways)", first,
                                            std::min<uint32_t>(first + UINT8_MAX, UINT16_MAX));
  return absl::StrCat(
      "if it is running, ", key_in_doubt ? "its psp_key_file may lack our key, or " : "",
      "a firewall may pass UDP in one direction or none", info.name == "udp" ? ports : "",
      ", or NAT may keep its answers from returning; `metaroce ping` tells which");
}

const char* Describe(Silence silence) {
  if (silence == Silence::kFromTheStart) return "never answered";
  if (silence == Silence::kNotReady) return "is not ready";
  return silence == Silence::kAfterAnswers ? "went silent" : "answers only in part";
}

}  // namespace

void Diagnosis::OnAskedAgain(const ConnectionContext& context, Time now, uint64_t what,
                             const Route& from, bool claimed) {
  // Several flows may time out in turn, so it keeps to one for as long as that goes on.
  if (times_asked_ == 0 || now - last_asked_at_ > kLongestGap) {
    asked_ = what;
    times_asked_ = 0;
    first_asked_at_ = now;
  }
  if (what != asked_) return;
  last_asked_at_ = now;
  asked_from_ = from;
  translated_ = !claimed && context.RemotesAt(from.peer) == 0;
  if (++times_asked_ < kLeastTimesAsked || now - first_asked_at_ < kWarnAfter) return;
  Warnings& warnings = context.engine.warnings;
  if (warnings.IsDue(now, Warnings::kOneWay, context.first_peer())) {
    warnings.Say(now, Warnings::kOneWay, context.first_peer(),
                 absl::StrCat(context.PeerName(), " keeps repeating itself: ", OneWay(context)));
  }
}

void Diagnosis::OnConnected(const ConnectionContext& context, Time now) const {
  Warnings& warnings = context.engine.warnings;
  if (!context.engine.info.paths_may_be_narrower || !context.peer_takes_fragments ||
      context.HasOurUdpPort() || !warnings.IsDue(now, Warnings::kUdpPort, context.first_peer())) {
    return;
  }
  warnings.Say(now, Warnings::kUdpPort, context.first_peer(),
               context.PeerName() +
                   " has another udp_port, so the path's MTU cannot be checked, nor can verbs "
                   "programs connect; give both ends the same");
}

void Diagnosis::OnUnanswered(const ConnectionContext& context, Time now, Duration waited,
                             Silence silence) const {
  Warnings& warnings = context.engine.warnings;
  if (waited < kWarnAfter || !warnings.IsDue(now, Warnings::kNoAnswer, context.first_peer()))
    return;
  const std::string evidence = Evidence(context, now);
  // A peer that has answered before is most often just stopped.
  if (evidence.empty() && silence != Silence::kFromTheStart) return;
  warnings.Say(now, Warnings::kNoAnswer, context.first_peer(),
               absl::StrFormat("%s %s on %s, and the QP keeps trying; %s", context.PeerName(),
                               Describe(silence), context.PlaneNames(),
                               evidence.empty() ? LikelyCauses(context) : evidence));
}

Failure Diagnosis::Unreachable(const ConnectionContext& context, Time now, Silence silence,
                               std::string_view detail, size_t bytes) const {
  std::string text = absl::StrFormat("%s %s: %s, on %s", context.PeerName(), Describe(silence),
                                     detail, context.PlaneNames());
  const std::string evidence = Evidence(context, now);
  if (!evidence.empty()) {
    absl::StrAppend(&text, "; ", evidence);
  } else if (silence == Silence::kFromTheStart) {
    absl::StrAppend(&text, "; ", LikelyCauses(context));
  } else if (silence == Silence::kAfterAnswers && !context.engine.info.psp_key_ids.empty()) {
    text += "; or else it has restarted with a psp_key_file that lacks our key";
  }
  // With fragments, only a path that is too narrow for the least MTU stops long packets.
  if (bytes > wire::kMinMtu && (silence == Silence::kInPart || !context.peer_takes_fragments)) {
    absl::StrAppend(&text, "; the path's MTU may ",
                    silence == Silence::kFromTheStart ? "be too small" : "have been lowered",
                    " for that size: set mtu to what `metaroce ping` finds");
  }
  return {CompletionStatus::kPeerUnreachable, text};
}

Failure Diagnosis::Ended(const ConnectionContext& context, Time now, bool was_heard) const {
  const std::string evidence = was_heard ? "" : Evidence(context, now);
  if (!evidence.empty()) {
    return {CompletionStatus::kPeerUnreachable,
            absl::StrCat(context.PeerName(), " cannot be reached: ", evidence,
                         "; or else its process has ended, or has closed its device")};
  }
  return {
      CompletionStatus::kPeerUnreachable,
      absl::StrCat(context.PeerName(), " is gone: its process has ended, or has closed its device",
                   was_heard ? ""
                             : "; or it has another udp_port, or a firewall rejects its UDP port, "
                               "or NAT hides it")};
}

Failure Diagnosis::NotReady(const ConnectionContext& context, Time now) const {
  const std::string evidence = Evidence(context, now);
  return {
      CompletionStatus::kPeerNotReady,
      absl::StrFormat("%s was not ready for %s: that queue pair has not connected, or is gone%s%s",
                      context.PeerName(), InWords(context.hrnr_timeout()),
                      evidence.empty() ? "" : "; ", evidence)};
}

std::string Diagnosis::Evidence(const ConnectionContext& context, Time now) const {
  if (times_asked_ >= kLeastTimesAsked && now - last_asked_at_ <= kLongestGap) {
    return OneWay(context);
  }
  std::vector<std::string> found;
  for (size_t i = 0; i < std::min(context.initial_pairs.size(), kMaxPlanes); ++i) {
    const PortPair pair = context.initial_pairs[i];
    const std::string text =
        context.engine.explanations.Of(now, pair.local, context.peer_planes[pair.remote]);
    if (!text.empty() && std::ranges::count(found, text) == 0) found.push_back(text);
    if (found.size() == kMostExplanations) break;
  }
  return absl::StrJoin(found, "; ");
}

std::string Diagnosis::OneWay(const ConnectionContext& context) const {
  const Provider& provider = context.engine.provider;
  const Route back = context.ReturnRoute(asked_from_);
  if (translated_) {
    return absl::StrFormat(
        "its packets arrive from %s, which is not its address, and our answers do not return "
        "through that NAT; the hosts need a route to each other without NAT",
        provider.Describe(asked_from_.peer));
  }
  const std::string here = context.engine.explanations.Of(last_asked_at_, back.plane, back.peer);
  return absl::StrCat("its packets arrive, but our answers do not get to ",
                      provider.Describe(back.peer), "; ",
                      here.empty() ? "a firewall or NAT likely passes UDP one way only, so open "
                                     "that UDP port to this host"
                                   : here);
}

}  // namespace metaroce::transport
