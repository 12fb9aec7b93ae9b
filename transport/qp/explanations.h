#ifndef METAROCE_TRANSPORT_QP_EXPLANATIONS_H_
#define METAROCE_TRANSPORT_QP_EXPLANATIONS_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/net/key_ids.h"
#include "base/net/recent_hosts.h"
#include "metaroce/provider.h"

namespace metaroce::transport {

// Keeps what Provider::ExplainSilence() says for a second, since thousands of QPs may fail
// together. It also knows of one cause itself: a peer that sends PSP to a device with no key.
class Explanations {
 public:
  explicit Explanations(const Provider& provider) : provider_(provider) {}

  void NotePsp(Time now, const Endpoint& source) {
    if (sent_psp_.Add(now, source) > 1) return;
    refusals_ = DescribeRefusals(provider_.Describe(source), "under PSP", {});
  }
  // As Provider::ExplainRefusals().
  std::string OfRefusals() const {
    return refusals_.empty() ? provider_.ExplainRefusals() : refusals_;
  }
  // Whether what comes from the peer's host suggests that we have no key in common with it.
  bool MayLackKey(Time now, uint8_t plane, const Endpoint& peer) const {
    return sent_psp_.Count(now, peer) > 0 || provider_.MayLackKey(plane, peer);
  }

  std::string Of(Time now, uint8_t plane, const Endpoint& peer) {
    if (sent_psp_.Count(now, peer) > 0) {
      return absl::StrCat("that host sends PSP, so it likely has a key, and this end has none; ",
                          kShareTheKey);
    }
    if (now >= forget_at_) {
      known_.clear();
      forget_at_ = now + std::chrono::seconds(1);
    }
    const auto [entry, is_new] = known_.try_emplace({plane, peer.host});
    if (is_new) entry->second = provider_.ExplainSilence(plane, peer);
    return entry->second;
  }

 private:
  const Provider& provider_;
  RecentHosts sent_psp_;
  std::string refusals_;
  std::map<std::pair<uint8_t, decltype(Endpoint::host)>, std::string> known_;
  Time forget_at_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_EXPLANATIONS_H_
