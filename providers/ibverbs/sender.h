#ifndef METAROCE_PROVIDERS_IBVERBS_SENDER_H_
#define METAROCE_PROVIDERS_IBVERBS_SENDER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "base/ring.h"
#include "metaroce/provider.h"
#include "providers/ibverbs/handle_cache.h"
#include "providers/ibverbs/objects.h"
#include "providers/ibverbs/port.h"

namespace metaroce::ibverbs {

// The buffers that the outbox lends. They are registered with every plane.
class Slots {
 public:
  static constexpr size_t kCount = 128;
  using Array = std::array<std::byte*, kCount>;

  Array& array() { return array_; }

  // Gives a registered buffer that holds `bytes`, in return for `spare`: their own if they lie in a
  // slot, and otherwise `spare` with a copy.
  std::byte* Exchange(std::span<const std::byte> bytes, std::byte* spare);

 private:
  Array array_ = {};
  size_t next_ = 0;  // Datagrams mostly come in the order of their slots.
};

// The sending side of one plane: a QP for each entropy value. It always owns the same number of
// buffers, so a plane that is stuck takes none from the others.
//
// Datagrams that follow each other on one QP are posted as one chain, of which only the last is
// signalled. One with no address handle yet is deferred, and the thread that makes the handle posts
// it. One that finds no room is dropped and counted, as by a full socket.
class Sender {
 public:
  Sender(const Port& port, uint32_t listener, std::vector<std::byte*> buffers);
  // `memory` holds all the buffers of all the planes.
  absl::Status Open(std::span<std::byte> memory, size_t qps);

  // All are of this plane, and fit a buffer.
  void Send(Time now, std::span<const Datagram> datagrams, Slots& slots);
  void OnPortChange();
  uint64_t drops() const;
  // How many datagrams of one entropy value can wait for the link.
  size_t depth() const { return depth_; }

 private:
  static constexpr size_t kMaxChain = 32;

  struct Outgoing {
    std::byte* buffer = nullptr;
    uint32_t size = 0;
    Route route = {};
    Handle handle = {};
  };
  struct SendQp {
    // Posted or about to be, and numbered from `retired`.
    Ring<Outgoing> queue = {};
    uint64_t retired = 0;
    Owned<ibv_qp> handle = {};  // Last, so that it goes before the address handles that it uses.
  };

  bool HasRoom(const Route& route);
  void Enqueue(Outgoing outgoing);
  void PostChain();
  void Reap();
  void Retire(SendQp& qp, uint64_t count);
  void Restart(SendQp& qp);
  void PostDeferred();

  const Port& port_;
  uint32_t immediate_;
  size_t share_;
  size_t depth_;

  mutable std::mutex mutex_;  // The cache's threads use all that follows.
  std::vector<std::byte*> spare_;
  Owned<ibv_mr> region_;
  Owned<ibv_cq> cq_;
  std::vector<SendQp> qps_;
  std::vector<Outgoing> deferred_;
  // The last `chained_` of this QP's queue are not yet posted.
  size_t chain_qp_ = 0;
  size_t chained_ = 0;
  uint64_t drops_ = 0;
  HandleCache handles_;  // Last, so that its threads stop first.
};

}  // namespace metaroce::ibverbs

#endif  // METAROCE_PROVIDERS_IBVERBS_SENDER_H_
