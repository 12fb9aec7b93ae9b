// The process's one device, and the TCP ports on which peers ask it for connections.

#ifndef METAROCE_LIB_ADAPTERS_NCCL_NODE_H_
#define METAROCE_LIB_ADAPTERS_NCCL_NODE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "lib/adapters/nccl/handle.h"
#include "metaroce/metaroce.h"

namespace metaroce::nccl {

enum class Direction : uint8_t { kSending, kReceiving };

// A peer that has used a handle, and waits for our address.
struct Requester {
  Channel channel;
  Address address;
};

class Node {
 public:
  // The device is open for as long as anything holds it, since before version 11 NCCL never says
  // that it has finished with a plugin.
  static absl::StatusOr<std::shared_ptr<Node>> Get();

  explicit Node(Device device) : device_(std::move(device)) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  // Logs the counters.
  ~Node();

  Device& device() { return device_; }
  // Whether large messages go faster on the shards' threads than on NCCL's.
  bool has_cores_for_bulk() const;
  // The shard for a new connection.
  uint32_t NextShard(Direction direction);

  // Returns a handle with a new token, which is good until Forget().
  absl::StatusOr<Handle> Expect();
  void Forget(uint64_t token);
  // Never blocks.
  absl::StatusOr<std::optional<Requester>> TakeRequester(uint64_t token);

 private:
  absl::Status OpenListeners();
  void ReadRequest(Channel channel);

  Device device_;
  std::atomic<uint32_t> senders_made_ = 0;
  std::atomic<uint32_t> receivers_made_ = 0;
  std::mutex mutex_;
  std::vector<Listener> listeners_;
  std::vector<Endpoint> endpoints_;
  std::map<uint64_t, std::optional<Requester>> expected_;
};

}  // namespace metaroce::nccl

#endif  // METAROCE_LIB_ADAPTERS_NCCL_NODE_H_
