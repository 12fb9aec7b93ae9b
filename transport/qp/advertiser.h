#ifndef METAROCE_TRANSPORT_QP_ADVERTISER_H_
#define METAROCE_TRANSPORT_QP_ADVERTISER_H_

#include <cstdint>
#include <optional>

#include "metaroce/address.h"
#include "metaroce/tag.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

void SendHello(EngineContext& engine, uint32_t destination_qp, uint32_t source_qp,
               wire::Hello hello, const Route& route);

// What a connection says of itself in an address and in its hellos.
class Advertiser {
 public:
  Advertiser(ConnectionContext& context, FirstMessage first_sent)
      : context_(context), offered_(first_sent), sent_(first_sent), mtu_(context.config.mtu) {}

  // The program's choices for tag 0.
  void SetFirstSent(FirstMessage first) { sent_ = first; }
  void SetFirstReceived(FirstMessage first) { expected_ = first; }
  // Call as the QP connects. A peer's lower MTU does not change what we offer to the next.
  void Start(const Address& peer);

  Address address() const;
  uint32_t mtu() const { return mtu_; }
  FirstMessage first_sent() const { return sent_; }

  // Takes `challenge`, `response` and `wants_answer` from `hello`.
  void Advertise(wire::Hello hello, const Route& route) const;

 private:
  ConnectionContext& context_;
  FirstMessage offered_;
  FirstMessage sent_;
  std::optional<FirstMessage> expected_;
  uint32_t mtu_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_ADVERTISER_H_
