#ifndef METAROCE_TRANSPORT_QP_DISCOVERY_H_
#define METAROCE_TRANSPORT_QP_DISCOVERY_H_

#include <chrono>
#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "metaroce/address.h"
#include "transport/message/failure.h"
#include "transport/qp/advertiser.h"
#include "transport/qp/connection_context.h"
#include "transport/qp/peer_topology.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

// The time between QueuePair::Discover() and the first data, in either direction.
//
// Each end sends a hello as it connects. It joins the connection that answers its challenge, and
// then takes a new one, so no hello of an earlier connection can move it. Until data flows it
// follows the peer's QP to each newer connection, since the ends of a reset seldom go in step.
//
// First data waits for an answer to a challenge made after its post, which says that the peer has
// joined us and expects our first message. Hellos are repeated only while data waits, so a QP whose
// peer never comes costs nothing.
//
// Silence says nothing of a peer, which may be stopped. So unanswered hellos are joined by a
// wire::IsProbe(), and a peer that acknowledges many of those instead is another implementation.
class Discovery {
 public:
  // `wiring` is the setting, which applies to the planes that are learned. Sends the first hello.
  Discovery(ConnectionContext& context, const Advertiser& advertiser, Contact contact,
            const Wiring& wiring, uint32_t random);

  // Data has begun to wait.
  void OnFirstPost();
  // It has waited for at least this long.
  Duration waited() const { return waited_; }
  // Whether an answer that lets it flow may be moments away.
  bool promising() const { return !refused_ && waited_ < kPromptAnswer; }
  // Whether a hello has come from the peer's device, which is then no other implementation.
  bool understood() const { return understood_; }

  // These two return whether data may flow. The first calls join() for a connection to join.
  bool OnHello(const wire::Hello& hello, const Route& from, bool data_waits,
               absl::FunctionRef<void(const PeerTopology&)> join);
  bool OnAck(const wire::AckPacket& ack);
  void Ask();

  // These two are for while data waits. The second returns a failure if it is time to give up.
  Time deadline() const { return ask_at_; }
  std::optional<Failure> HandleTimer(Time now);

 private:
  // A peer's thread may take 8 ms to step in for a program that has stopped polling.
  static constexpr Duration kPromptAnswer = std::chrono::milliseconds(10);

  void OnNotReady();
  Route NextRoute();
  void Probe(Time now);
  Failure NotReady() const;

  ConnectionContext& context_;
  const Advertiser& advertiser_;
  Contact contact_;
  Wiring wiring_;
  uint64_t challenge_;
  uint32_t asked_ = 0;
  uint32_t probes_answered_ = 0;  // Since the last hello.
  Duration interval_ = Duration::zero();
  Time ask_at_ = {};
  // Sums of the intervals, so that a pause of our own is not held against the peer.
  Duration waited_ = Duration::zero();
  Duration silent_for_ = Duration::zero();
  Duration without_hello_for_ = Duration::zero();
  Duration not_ready_for_ = Duration::zero();
  std::optional<FirstMessage> expected_instead_;  // By the peer, of tag 0.
  bool understood_ = false;
  bool answered_ = false;
  bool refused_ = false;  // Since the post.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_DISCOVERY_H_
