#ifndef METAROCE_TRANSPORT_MESSAGE_TAG_REPORT_H_
#define METAROCE_TRANSPORT_MESSAGE_TAG_REPORT_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "metaroce/request.h"
#include "metaroce/time.h"

namespace metaroce::transport {

// The state of one tag, for `metaroce stat` to show why a program hangs.
struct TagReport {
  enum class Wait : uint8_t { kTurn, kAck, kResponse, kReceive };

  struct Oldest {
    uint64_t id = 0;
    uint64_t bytes = 0;
    Duration age = {};  // It has waited at least this long.
    Operation operation = Operation::kSend;
    Wait waits_for = Wait::kTurn;
  };

  uint8_t number = 0;
  bool exists = true;
  bool peer_waits = false;  // Whether the peer waits for a receive, or for the tag to be created.
  uint32_t requests = 0;
  uint32_t receives = 0;
  uint32_t unpolled = 0;
  std::optional<Oldest> oldest = {};
  absl::Status error = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_TAG_REPORT_H_
