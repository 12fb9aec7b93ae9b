#ifndef METAROCE_TRANSPORT_QP_PINGER_H_
#define METAROCE_TRANSPORT_QP_PINGER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "metaroce/request.h"
#include "transport/message/tag_set.h"
#include "transport/qp/connection_context.h"

namespace metaroce::transport {

// The pings that the program posts. Each is one echo request, never resent, and has one completion:
// when its response arrives, its timeout passes or the QP fails. A failed ping fails nothing else.
class Pinger {
 public:
  Pinger(ConnectionContext& context, TagSet& tags) : context_(context), tags_(tags) {}

  absl::Status Ping(Time now, uint8_t tag, const PingOptions& options);
  // Ignores a response that matches no pending ping.
  void HandleEchoResponse(Time now, const wire::ControlPacket& echo);
  Time deadline() const { return deadline_; }
  void HandleTimer(Time now);
  void Flush(const Failure& failure);

 private:
  struct PendingPing {
    PingOptions options;
    Time sent;
    uint16_t echo_id;
    uint8_t tag;
  };

  void Complete(const PendingPing& ping, Duration round_trip,
                const std::optional<Failure>& failure);

  ConnectionContext& context_;
  TagSet& tags_;
  std::vector<PendingPing> pings_;
  Time deadline_ = kNever;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_PINGER_H_
