#ifndef METAROCE_LIB_CORE_PEER_SENDERS_H_
#define METAROCE_LIB_CORE_PEER_SENDERS_H_

#include <map>
#include <memory>
#include <mutex>

#include "transport/qp/peer_budget.h"

namespace metaroce::internal {

// For each peer, the count of the device's shards that are sending to it. Any thread may use it.
class PeerSenders {
 public:
  // Every shard that asks about a peer gets the same count, for as long as one of them keeps it.
  std::shared_ptr<transport::SendingShards> Of(const transport::PeerIdentity& peer) {
    const std::lock_guard hold(mutex_);
    if (counts_.size() >= 2 * in_use_) {
      std::erase_if(counts_, [](const auto& entry) { return entry.second.use_count() == 1; });
      in_use_ = counts_.size();
    }
    std::shared_ptr<transport::SendingShards>& count = counts_[peer];
    if (count == nullptr) count = std::make_shared<transport::SendingShards>();
    return count;
  }

 private:
  std::mutex mutex_;
  std::map<transport::PeerIdentity, std::shared_ptr<transport::SendingShards>> counts_;
  size_t in_use_ = 0;  // When unused counts were last dropped.
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_PEER_SENDERS_H_
