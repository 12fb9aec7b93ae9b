// The ranks of one Gloo context, and the matching of their sends to receives.
//
// A transfer starts with one message, so transfers match in the order in which they were sent. A
// small one is inside that message. A large one is an offer, which the receiver reads straight into
// its buffer. Its memory is registered only meanwhile, so a dropped transfer cannot touch it.

#ifndef METAROCE_LIB_ADAPTERS_GLOO_GROUP_H_
#define METAROCE_LIB_ADAPTERS_GLOO_GROUP_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "lib/adapters/gloo/dispatcher.h"
#include "lib/adapters/gloo/peer_connection.h"
#include "lib/adapters/gloo/transfer.h"

namespace metaroce::gloo_transport {

// Any thread may call it.
class Group final : private PeerConnection::Owner {
 public:
  Group(std::shared_ptr<Dispatcher> dispatcher, int rank, int size);
  ~Group() override;

  // Returns the address for that peer.
  absl::StatusOr<std::vector<char>> AddPeer(int peer, Duration close_timeout);
  absl::Status Connect(int peer, std::span<const char> address);
  bool IsConnected(int peer);
  void Close(int peer);

  // Small bound sends need no credit, so only this keeps their copies from piling up.
  absl::Status WaitForRoom(int peer, std::optional<Duration> timeout);
  // With an offset it goes to that place in the peer's bound buffer.
  absl::Status Send(Queue& queue, int peer, uint64_t slot, std::span<std::byte> bytes,
                    std::optional<uint64_t> bound_offset);
  absl::Status Receive(Queue& queue, std::vector<int> sources, uint64_t slot,
                       std::span<std::byte> bytes);
  // Makes `bytes` the target of that peer's bound sends on the slot.
  absl::Status Bind(Queue& queue, int peer, uint64_t slot, std::span<std::byte> bytes);

  // Returns the peer of a finished transfer, or nothing after Abort(). An error ends the whole
  // group, here and for the peers, so that none is left waiting for a rank that has given up.
  absl::StatusOr<std::optional<int>> Wait(Queue& queue, std::optional<Duration> timeout,
                                          const char* what);
  void Abort(Queue& queue);
  // Ends all use of the queue, and of the memory that it names.
  void Forget(Queue& queue);

 private:
  // A slot, and for bound buffers the peer too, since each pair has slots of its own.
  using Key = std::pair<uint64_t, int>;
  static constexpr int kUnbound = -1;

  struct Arrival {
    int peer;
    Header header;
    std::vector<std::byte> payload;
  };

  struct Target {
    Queue* queue;
    std::span<std::byte> bytes;
  };

  void OnMessage(int peer, const Header& header, std::span<const std::byte> payload) override;
  void OnRead(uint32_t id) override;
  void OnEnd(int peer) override;

  absl::Status CheckPeer(int peer) const;
  void FindSend(Transfer& receive);
  bool Match(int peer, const Header& header, std::span<const std::byte> payload);
  bool MayPlace(const Key& key) const;
  bool Place(int peer, const Header& header, std::span<const std::byte> payload);
  void PlaceArrivals(const Key& key);
  void Fill(Transfer& receive, int peer, const Header& header, std::span<const std::byte> payload);
  absl::Status Register(Transfer& transfer, std::span<std::byte> bytes, Access access);
  void DropStaleArrivals(int peer, std::set<Key> interrupted);
  void FailReceivesWithoutSource();
  bool MayReturn(const Queue& queue) const;
  absl::Status WaitUntil(Dispatcher::Lock& lock, std::optional<Duration> timeout, const char* what,
                         const Queue* queue, const std::function<bool()>& done);
  absl::Status Break(const absl::Status& cause);

  const std::shared_ptr<Dispatcher> dispatcher_;
  const int rank_;
  std::vector<std::unique_ptr<PeerConnection>> connections_;
  std::map<std::pair<uint64_t, uint64_t>, Transfer*> receives_;  // By slot and sequence.
  // Equal keys keep the order in which they came.
  std::multimap<Key, Arrival> arrivals_;
  std::map<Key, Target> targets_;
  std::unordered_map<uint32_t, Transfer*> registered_;  // Those being offered or read, by id.
  uint32_t ranks_on_our_cores_ = 1;
  uint32_t next_id_ = 0;
  uint64_t next_sequence_ = 0;
  absl::Status broken_;
};

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_ADAPTERS_GLOO_GROUP_H_
