#ifndef METAROCE_TOOLS_VALIDITY_END_HISTORY_H_
#define METAROCE_TOOLS_VALIDITY_END_HISTORY_H_

#include <cstddef>
#include <cstdint>
#include <map>

#include "base/ring.h"
#include "metaroce/time.h"
#include "tools/validity/flow_history.h"
#include "tools/validity/options.h"
#include "tools/validity/rules.h"
#include "tools/validity/tag_history.h"
#include "transport/wire/packets.h"

namespace metaroce::validity {

// What one queue pair has sent to another. It also judges what comes back in answer.
class EndHistory {
 public:
  explicit EndHistory(Context& context) : context_(context) {}

  void set_mtu(uint32_t mtu) { mtu_ = mtu; }

  // As FlowHistory::IsOutdatedBy().
  bool IsOutdatedBy(const wire::DataPacket& packet) const;

  // Sent by this end. A response answers one of the requests of `peer`.
  Finding OnData(const wire::DataPacket& packet, EndHistory& peer);
  void OnEchoRequest(const wire::ControlPacket& request);

  // Sent to this end.
  Finding OnAck(const wire::AckPacket& ack);
  Finding OnRnrCancel(const wire::RnrCancelPacket& cancel);
  Finding OnEchoResponse(const wire::ControlPacket& response) const;

 private:
  static constexpr size_t kEchoDepth = 1024;

  // What a response must repeat.
  struct Echo {
    uint16_t id = 0;
    uint16_t flow = 0;
    uint8_t tag = 0;
    wire::Timestamp timestamp = {};
    size_t payload_bytes = 0;
    uint32_t payload_crc = 0;

    friend bool operator==(const Echo&, const Echo&) = default;
  };

  static Echo EchoOf(const wire::ControlPacket& packet);

  FlowHistory& FlowAt(uint16_t id);
  TagHistory& TagAt(uint8_t tag);

  Context& context_;
  std::map<uint16_t, FlowHistory> flows_;
  std::map<uint8_t, TagHistory> tags_;
  Ring<Echo> echoes_;
  Ring<wire::Timestamp> probes_;  // See wire::IsProbe().
  uint32_t mtu_ = 0;
  bool after_hrnr_ = false;
  // A Flow ID NAK frees the packets of any number of flows to take new FSNs (§5.2.1).
  bool after_flow_nak_ = false;
};

}  // namespace metaroce::validity

#endif  // METAROCE_TOOLS_VALIDITY_END_HISTORY_H_
