#include "lib/adapters/rdmacm/exchange.h"

#include "base/net/loopback.h"
#include "base/process/errors.h"

namespace metaroce::cm {

// The listener on a further loopback address may be a wildcard.
SocketAddress Exchange::NextTarget() {
  const bool further = IsIpv4(peer_.host) && IsLoopback(peer_.host) && peer_.host != kLoopbackIpv4;
  SocketAddress target = peer_;
  if (further && tries_++ % 2 == 1) target.host = kOwnNameHost;
  return target;
}

void Exchange::ExplainRefusal(int error) const {
  if (error != ECONNREFUSED || IsLoopback(peer_.host)) {
    return Explain(LogLevel::kInfo, "nothing listens there");
  }
  Explain(services_.advice.LevelOf(PlaneAdvice::Kind::kRefused),
          "nothing listens there. If the server is running, that address is not on its planes. "
          "Without any it is on loopback alone; name them, " METAROCE_NAME_THE_PLANES);
}

void Exchange::ExplainStillTrying() const {
  ExplainSilence(PlaneAdvice::Kind::kSilent, "still trying, but no answer");
}

void Exchange::ExplainGivingUp(int error) const {
  ExplainSilence(PlaneAdvice::Kind::kUnreachable,
                 "gave up (" + DescribeErrno(error) + ") with no answer");
}

void Exchange::ExplainSilence(PlaneAdvice::Kind kind, const std::string& what) const {
  const std::string text = what + " to our " + FormatIpAddress(local_.host) +
                           ". Open that port in any firewall, or if that plane does not reach the "
                           "peer, name others, " METAROCE_NAME_THE_PLANES;
  Explain(services_.advice.LevelOf(kind), text.c_str());
}

void Exchange::Explain(LogLevel level, const char* what) const {
  Log(level, "rdmacm: %s port %u of %s: %s", protocol_, peer_.port,
      FormatIpAddress(peer_.host).c_str(), what);
}

}  // namespace metaroce::cm
