#ifndef METAROCE_TRANSPORT_QP_EXPLANATIONS_H_
#define METAROCE_TRANSPORT_QP_EXPLANATIONS_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "metaroce/provider.h"

namespace metaroce::transport {

// Keeps what Provider::ExplainSilence() says for a second, since thousands of QPs may fail
// together.
class Explanations {
 public:
  explicit Explanations(const Provider& provider) : provider_(provider) {}

  std::string Of(Time now, uint8_t plane, const Endpoint& peer) {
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
  std::map<std::pair<uint8_t, decltype(Endpoint::host)>, std::string> known_;
  Time forget_at_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_EXPLANATIONS_H_
