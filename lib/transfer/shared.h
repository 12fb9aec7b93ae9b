#ifndef METAROCE_LIB_TRANSFER_SHARED_H_
#define METAROCE_LIB_TRANSFER_SHARED_H_

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "base/process/fork.h"
#include "lib/transfer/exposures.h"
#include "lib/transfer/inbox.h"

namespace metaroce::transfer::internal {

enum class Role : uint8_t { kClient, kServer };

// The client's nonce, and our role. An endpoint may connect to itself.
using ConnectionKey = std::pair<uint64_t, Role>;

// What an endpoint shares with its connections and their handles. `mutex` guards the whole layer,
// which is busy only when a run or a message completes: the shards' threads move the data.
struct Shared {
  // Tells the inbox whether a message can come. It follows each change to the last three members.
  void UpdateInbox() {
    inbox.SetIdle(!closed.ok() || reachable || !connections.empty()
                      ? closed
                      : absl::FailedPreconditionError(
                            "no message can come: the endpoint has no peer, and no port"));
  }

  const HomeProcess home;
  const std::string name;

  std::mutex mutex = {};
  // A connection has begun or ended, or a listing has come.
  std::condition_variable changed = {};
  Exposures exposures = {};
  Inbox inbox = {};
  std::map<ConnectionKey, std::shared_ptr<Connection>> connections = {};
  bool reachable = false;  // It listens, or has given out its address.
  absl::Status closed = {};
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_SHARED_H_
