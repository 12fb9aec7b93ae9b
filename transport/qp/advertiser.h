#ifndef METAROCE_TRANSPORT_QP_ADVERTISER_H_
#define METAROCE_TRANSPORT_QP_ADVERTISER_H_

#include <cstdint>
#include <optional>

#include "metaroce/address.h"
#include "metaroce/tag.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

// Queues a hello from this engine's device.
void SendHello(EngineContext& engine, uint32_t destination_qp, uint32_t source_qp,
               wire::Hello hello, const Route& route);

// What a connection tells its peer about itself, in its Address and in its hellos (wire/hello.h).
class Advertiser {
 public:
  Advertiser(ConnectionContext& context, FirstMessage first_sent)
      : context_(context), offered_(first_sent), sent_(first_sent), mtu_(context.config.mtu) {}

  // The program's choices for tag 0.
  void SetFirstSent(FirstMessage first) { sent_ = first; }
  void SetFirstReceived(FirstMessage first) { expected_ = first; }
  // Call as the QP connects. mtu() is then the lower of ours and that peer's, and stays so even if
  // discovery later joins a connection with another MTU.
  void Start(const Address& peer);

  Address address() const;
  uint32_t mtu() const { return mtu_; }
  FirstMessage first_sent() const { return sent_; }

  // Sends the peer a hello. It takes `challenge`, `response` and `wants_answer` from `hello`.
  void Advertise(wire::Hello hello, const Route& route) const;

 private:
  ConnectionContext& context_;
  // What our Address says.
  FirstMessage offered_;
  // What tag 0 will use, if the program has changed it since.
  FirstMessage sent_;
  std::optional<FirstMessage> expected_;
  uint32_t mtu_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_ADVERTISER_H_
