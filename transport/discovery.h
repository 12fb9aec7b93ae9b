#ifndef METAROCE_TRANSPORT_DISCOVERY_H_
#define METAROCE_TRANSPORT_DISCOVERY_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "metaroce/address.h"
#include "transport/link.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

// A peer, and the ways to it.
struct Reach {
  Address address;
  Wiring wiring = {};
  PortSet unproven = 0;  // Its ports that we know only from its own word.
};

// What a contact says by itself, which is all there is if the peer ignores our hello.
absl::StatusOr<Reach> ReachOf(const Contact& contact, const DeviceContext& device);

wire::Hello HelloOf(const Address& ours);
void SendHello(DeviceContext& device, const wire::BaseHeader& base, const wire::Hello& hello,
               const Route& route);

// The time between QueuePair::Discover() and the first data.
//
// Each end sends a hello as it connects, takes the lower MTU from the first that it gets, and
// answers. It may send data once the other has said that it has done the same. Hellos are repeated
// only while data waits, so a QP whose peer never comes costs nothing.
class Discovery {
 public:
  enum class Step : uint8_t { kAskAgain, kGoOn, kPeerNotReady };

  // `wiring` is the setting, which applies to the planes that are learned.
  Discovery(const Link& link, Contact contact, const Wiring& wiring, Time now);

  bool learned() const { return learned_; }
  // Data has waited for at least this long.
  Duration waited() const { return waited_ - std::min(waited_, interval_); }
  // Returns the peer as it describes itself, the first time that it does.
  std::optional<Reach> OnHello(const wire::Hello& hello);
  // For our next hello. The contact's paths take turns.
  Route NextRoute();

  // These two are for while data waits.
  Time deadline() const { return ask_at_; }
  Step HandleTimer(Time now);

 private:
  Endpoint ListenerAt(const decltype(Endpoint::host)& host) const;
  void LearnPlanes(const wire::Hello& hello, Reach& reach) const;

  const Link& link_;
  Contact contact_;
  Wiring wiring_;
  uint32_t asked_ = 0;
  Duration interval_;
  Time ask_at_;
  // The sum of the intervals, so that a pause of our own is not taken for the peer's silence.
  Duration waited_ = Duration::zero();
  bool understood_ = false;  // The peer's device knows the message.
  bool learned_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_DISCOVERY_H_
