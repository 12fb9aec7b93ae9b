#include "lib/adapters/rdmacm/plane_advice.h"

#include <utility>

#include "base/net/interfaces.h"
#include "base/net/loopback.h"

namespace metaroce::cm {

void PlaneAdvice::CannotReach(const IpAddress& host) {
  if (ExplainLoopback(host)) return;
  Log(LevelOf(Kind::kNoRoute),
      "rdmacm: none of the planes (%s) reaches %s. Give the address of a plane of the peer, or "
      "name planes that have its family and a route to it, " METAROCE_NAME_THE_PLANES,
      Planes().c_str(), FormatIpAddress(host).c_str());
}

void PlaneAdvice::CannotBind(const IpAddress& host) {
  if (ExplainLoopback(host)) return;
  const std::string text = FormatIpAddress(host);
  std::string advice = "rdmacm: cannot use " + text + ", which is on none of the planes (" +
                       Planes() + "). Use a plane's address";
  if (FindInterface(host)) {
    advice += ", or make this one a plane with METAROCE_PLANES or --planes " + text;
  }
  Log(LogLevel::kInfo, "%s", advice.c_str());
  if (held_ != Held::kNothing || Logs(LogLevel::kInfo)) return;
  held_advice_ = std::move(advice);
  held_ = Held::kAdvice;
}

void PlaneAdvice::OnAddressUsed() { held_ = Held::kSettled; }

void PlaneAdvice::Conclude() {
  Held expected = Held::kAdvice;
  if (held_.compare_exchange_strong(expected, Held::kSettled)) {
    Log(LogLevel::kError, "%s", held_advice_.c_str());
  }
}

bool PlaneAdvice::ExplainLoopback(const IpAddress& host) {
  if (!device_.loopback_only()) return false;
  Log(LevelOf(Kind::kLoopback), "rdmacm: cannot use %s: %s", FormatIpAddress(host).c_str(),
      kOnLoopbackAlone);
  return true;
}

std::string PlaneAdvice::Planes() const {
  std::string text;
  for (const Device::Plane& plane : device_.planes()) {
    text += (text.empty() ? "" : ", ") + FormatIpAddress(plane.address.host);
  }
  return text;
}

}  // namespace metaroce::cm
