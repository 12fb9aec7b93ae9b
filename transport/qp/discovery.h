#ifndef METAROCE_TRANSPORT_QP_DISCOVERY_H_
#define METAROCE_TRANSPORT_QP_DISCOVERY_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "metaroce/address.h"
#include "transport/message/failure.h"
#include "transport/qp/advertiser.h"
#include "transport/qp/connection_context.h"
#include "transport/qp/peer_topology.h"
#include "transport/qp/retries.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

// Connects to a peer of which we know only a Contact: its hosts and QP number, as in verbs. It
// lasts from QueuePair::Discover() until the first data goes in either direction.
//
// Each end sends a hello (wire/hello.h) with a random challenge as it connects. It joins the peer's
// connection that echoes the challenge, meaning that it takes on that connection's wire number, MTU
// and planes. It then draws a new challenge, so that a stale hello has no effect. Until data flows
// it joins each newer connection of the peer's QP, since the two ends are seldom reset together.
//
// The first data waits for the answer to a challenge that was drawn after it was posted. That
// answer must say that the peer has joined us and expects our first MSN and CSN. Hellos are
// repeated only while data waits, so a QP whose peer never connects costs nothing.
//
// A silent peer may be another implementation, or one of ours that is stopped. To tell which,
// unanswered hellos are accompanied by a probe (wire::IsProbe()), which any implementation
// acknowledges. A peer that acknowledges many probes and answers no hello is another
// implementation.
class Discovery {
 public:
  // Sends the first hello. `wiring` is the setting, and applies to planes learned from the peer.
  Discovery(ConnectionContext& context, const Advertiser& advertiser, Contact contact,
            const Wiring& wiring, uint32_t random);

  // Call when data begins to wait.
  void OnFirstPost();
  // Data has waited for at least this long.
  Duration waited() const { return retries_.waited(); }
  // Whether the answer that lets data flow is likely to arrive soon.
  bool expects_answer_soon() const { return retries_.expects_answer_soon(); }
  // Whether a hello has come from the peer's device, which shows that it is this implementation.
  bool peer_knows_hello() const { return peer_knows_hello_; }

  // These two return whether data may now flow. OnHello() calls join() for a new connection.
  bool OnHello(Time now, const wire::Hello& hello, const Route& from, bool data_waits,
               absl::FunctionRef<void(const PeerTopology&)> join);
  bool OnAck(const wire::AckPacket& ack);
  // Sends a hello that asks for an answer.
  void Ask();

  // These two apply only while data waits. The second returns a failure if it is time to give up.
  Time deadline() const { return retries_.deadline(); }
  std::optional<Failure> HandleTimer(Time now);

 private:
  void OnNotReady();
  Route NextRoute();
  void Probe(Time now);
  Failure ExpectsAnotherMessage() const;

  ConnectionContext& context_;
  const Advertiser& advertiser_;
  Contact contact_;
  Wiring wiring_;
  std::vector<OtherRoute> other_routes_;  // Until it has joined.
  uint64_t challenge_;
  std::optional<uint64_t> last_answered_;  // A challenge of the peer's.
  uint32_t asked_ = 0;
  uint32_t probes_answered_ = 0;  // Since the last hello.
  Retries retries_;
  Duration last_hello_ = Duration::zero();  // How long data had waited when it came.
  // What the peer expects as tag 0's first message, if that is not what we will send.
  std::optional<FirstMessage> expected_instead_;
  bool peer_knows_hello_ = false;
  bool knows_planes_ = false;  // From a hello of the contact's.
  bool answered_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_DISCOVERY_H_
