#ifndef METAROCE_TRANSPORT_QUEUE_PAIR_TABLE_H_
#define METAROCE_TRANSPORT_QUEUE_PAIR_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "base/intrusive_queue.h"
#include "base/timer_queue.h"
#include "transport/peer_devices.h"
#include "transport/qp/connection.h"

namespace metaroce::transport {

// A connection, and its entries in the engine's queues and timers. Its owner may read it, but makes
// every change through the engine, which keeps those entries up to date.
class QueuePairSlot {
 public:
  QueuePairSlot(EngineContext& engine, QpNumbers numbers, const ConnectionOptions& options,
                uint64_t random)
      : connection_(engine, numbers, options, random) {}

  const Connection& connection() const { return connection_; }

 private:
  friend class Engine;
  friend class QueuePairTable;

  Connection connection_;
  std::shared_ptr<PeerDevice> peer_;
  uint32_t charged_ = 0;                 // Its packets that count against peer_'s budget.
  bool watching_ = false;                // Whether it counts among peer_'s watchers.
  QueueLink<QueuePairSlot> turn_{this};  // In the engine's ready queue, or in the budget's queue.
  QueueLink<QueuePairSlot> acking_{this};
  QueueLink<QueuePairSlot> lingering_{this};
  // Its entries in the queues of busy ports. Each is made on first use.
  std::vector<std::unique_ptr<QueueLink<QueuePairSlot>>> at_port_;
  TimerQueue<QueuePairSlot>::Timer timer_{this};
};

// An engine's connections, by QP number or wire number. It includes those that linger: they are
// closed, but still acknowledge retransmissions for a while.
//
// A QP number has the provider's instance in bits 16 to 23, and an index below. A wire number adds
// a generation from 1 to 255 above those. Indices are handed out in rotation from a random start,
// so a wire number recurs only after 16 million others. A new QP's number is its wire number
// without the generation. A QP that reuses a number gets the next wire number like any other.
class QueuePairTable {
 public:
  QueuePairTable(uint8_t instance, uint64_t random);

  static uint8_t InstanceOf(uint32_t qp) { return static_cast<uint8_t>(qp >> 16); }
  static bool IsWireNumber(uint32_t qp) { return qp >> 24 != 0; }

  // Chooses the numbers of a new connection. See QueuePairOptions::number.
  absl::StatusOr<QpNumbers> Draw(std::optional<uint32_t> number);
  QueuePairSlot& Add(std::unique_ptr<QueuePairSlot> qp);
  // A datagram QP has only a number, which no connection may then have.
  void Reserve(uint32_t number) { reserved_.insert(number); }
  void Release(uint32_t number) { reserved_.erase(number); }
  // Call when the QP closes.
  void Linger(QueuePairSlot& qp);
  // The QP that has lingered longest, if too many linger or no QP number is free. Otherwise null.
  QueuePairSlot* Surplus() const;
  // It must be lingering.
  void Remove(QueuePairSlot& qp);

  QueuePairSlot* Find(uint32_t qp) const {
    if (IsWireNumber(qp)) {
      const auto found = by_wire_number_.find(qp);
      return found == by_wire_number_.end() ? nullptr : found->second.get();
    }
    const auto found = by_number_.find(qp);
    return found == by_number_.end() ? nullptr : found->second;
  }
  // In the order of their wire numbers, so that a simulation repeats.
  std::vector<QueuePairSlot*> All() const;
  // In no order.
  std::vector<uint32_t> Numbers() const;

 private:
  uint32_t NextWireNumber();
  bool IsFull() const;

  uint32_t prefix_;
  uint32_t serial_;  // The next generation and index.
  IntrusiveQueue<QueuePairSlot> lingering_;
  size_t lingering_count_ = 0;
  size_t most_open_ = 0;
  absl::flat_hash_map<uint32_t, std::unique_ptr<QueuePairSlot>> by_wire_number_;
  // The latest connection to have each number.
  absl::flat_hash_map<uint32_t, QueuePairSlot*> by_number_;
  absl::flat_hash_set<uint32_t> reserved_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QUEUE_PAIR_TABLE_H_
