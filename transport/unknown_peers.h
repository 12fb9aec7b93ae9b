#ifndef METAROCE_TRANSPORT_UNKNOWN_PEERS_H_
#define METAROCE_TRANSPORT_UNKNOWN_PEERS_H_

#include <utility>

#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "transport/qp/engine_context.h"
#include "transport/wire/codec.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

// Answers the packets for which a device has no connection, at a bounded rate.
class UnknownPeers {
 public:
  UnknownPeers(EngineContext& engine, TransportConfig config, Counters& counters)
      : engine_(engine), config_(std::move(config)), counters_(counters) {}

  void Answer(Time now, const wire::Pdu& pdu, const Route& from);
  // See wire::Hello::gone.
  void AnswerHello(Time now, const wire::BaseHeader& base, const wire::Hello& hello, bool gone,
                   const Route& from);

 private:
  Route RouteBack(const wire::BaseHeader& base, const Route& from) const;

  EngineContext& engine_;
  TransportConfig config_;
  Counters& counters_;
  Time served_until_ = {};
  // Hellos have a limit of their own. Otherwise HRNRs for the data of a destroyed QP would use it
  // up, and the hello that says the QP is gone would never be sent.
  Time hellos_served_until_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_UNKNOWN_PEERS_H_
