#ifndef METAROCE_TRANSPORT_QP_WARNINGS_H_
#define METAROCE_TRANSPORT_QP_WARNINGS_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "metaroce/address.h"
#include "metaroce/time.h"

namespace metaroce::transport {

// Tells the user of a fault in the network that has failed nothing yet. Thousands of QPs may meet
// the same one, so it names each for a host once in ten minutes, and only a few in all.
class Warnings {
 public:
  enum Kind : uint8_t {
    kNarrowPath,
    kNoAnswer,
    kNoWayForDatagrams,
    kOneWay,
    kOtherKey,
    kUdpPort,
    kKinds
  };

  explicit Warnings(std::function<void(const std::string&)> say) : say_(std::move(say)) {}

  // Whether the caller should find out if there is something to Say(). That may cost system calls,
  // so it is seldom true twice running.
  bool IsDue(Time now, Kind kind, const Endpoint& peer) {
    if (now < next_look_[kind]) return false;
    std::erase_if(said_, [&](const Said& said) { return now - said.time >= kQuiet; });
    const auto same = [&](const Said& said) { return said.kind == kind && said.host == peer.host; };
    if (said_.size() == kMost || std::ranges::any_of(said_, same)) return false;
    next_look_[kind] = now + kBetweenLooks;
    return true;
  }
  void Say(Time now, Kind kind, const Endpoint& peer, const std::string& text) {
    said_.push_back({now, peer.host, kind});
    say_(text);
  }

 private:
  static constexpr Duration kQuiet = std::chrono::minutes(10);
  static constexpr Duration kBetweenLooks = std::chrono::milliseconds(250);
  static constexpr size_t kMost = 8;

  struct Said {
    Time time;
    decltype(Endpoint::host) host;
    Kind kind;
  };

  std::function<void(const std::string&)> say_;
  std::vector<Said> said_;
  std::array<Time, kKinds> next_look_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_WARNINGS_H_
