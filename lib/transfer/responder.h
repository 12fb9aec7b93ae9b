#ifndef METAROCE_LIB_TRANSFER_RESPONDER_H_
#define METAROCE_LIB_TRANSFER_RESPONDER_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "lib/transfer/data_qps.h"
#include "lib/transfer/exposures.h"
#include "lib/transfer/local_device.h"
#include "lib/transfer/protocol.h"

namespace metaroce::transfer::internal {

// Serves one peer's batches: it describes our buffers, and keeps our ends of the peer's QPs.
class Responder {
 public:
  Responder(LocalDevice& device, uint32_t first_shard, ControlPath& control, Exposures& exposures)
      : device_(device), first_shard_(first_shard), control_(control), exposures_(exposures) {}

  void Handle(const Lookup& lookup);
  // Those that have waited for a name, or for Exposures::starting() to end.
  void AnswerLookups();
  absl::Status Handle(const OpenQp& open);
  void OnGone(std::string_view name, bool replaced);

 private:
  LocalDevice& device_;
  uint32_t first_shard_;
  ControlPath& control_;
  Exposures& exposures_;
  std::deque<std::string> unanswered_;
  std::set<std::string, std::less<>> described_;
  std::map<uint64_t, QueuePair> qps_;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_RESPONDER_H_
