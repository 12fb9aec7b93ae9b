#ifndef METAROCE_TRANSPORT_QP_FRAGMENTER_H_
#define METAROCE_TRANSPORT_QP_FRAGMENTER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "metaroce/provider.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

struct ConnectionContext;

// Keeps a QP working on a path that is narrower than its MTU, which cannot change once data has
// flowed (§2.3.1). A packet above PathMtu's limit goes as fragments (wire/fragment.h).
//
// Loss is the only sign that a path has narrowed. A packet that times out, or is resent twice in a
// row, has its plane checked. So a wide path pays nothing until it loses a packet, and then little.
class Fragmenter {
 public:
  // Call for the first packet of each burst of retransmissions.
  void OnResend(ConnectionContext& context, Time now, const wire::DataPacket& packet,
                const Route& route);
  // Queues the fragments of `pdu`, whose base header is `base`, among the engine's replies.
  void Send(ConnectionContext& context, const wire::BaseHeader& base,
            std::span<const std::byte> pdu, const Route& route);
  // Call after a burst that had fragments.
  static void AfterBurst(ConnectionContext& context, Time now, const Route& route);

 private:
  uint32_t next_number_ = 0;
  std::vector<std::optional<wire::Fsn>> last_resent_;  // By flow; empty until the first loss.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_FRAGMENTER_H_
