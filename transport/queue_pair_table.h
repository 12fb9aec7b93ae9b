#ifndef METAROCE_TRANSPORT_QUEUE_PAIR_TABLE_H_
#define METAROCE_TRANSPORT_QUEUE_PAIR_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/intrusive_queue.h"
#include "base/timer_queue.h"
#include "transport/peer_devices.h"
#include "transport/qp/connection.h"

namespace metaroce::transport {

// A connection, and its places in the engine's schedules. Its holder may read it; every change goes
// through the engine, which keeps those schedules true.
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
  uint32_t charged_ = 0;                 // To peer_'s budget.
  bool watching_ = false;                // Among peer_'s watchers.
  QueueLink<QueuePairSlot> turn_{this};  // In the engine's queue, or waiting in the budget's.
  QueueLink<QueuePairSlot> acking_{this};
  QueueLink<QueuePairSlot> lingering_{this};
  // In the queues of busy ports. Each is made on first use.
  std::vector<std::unique_ptr<QueueLink<QueuePairSlot>>> at_port_;
  TimerQueue<QueuePairSlot>::Timer timer_{this};
};

// A device's connections, open and lingering, by either of their numbers.
//
// A number is the device's instance in bits 16 to 23, and an index below. A wire number has a lap
// count from 1 to 255 above those. Indices are handed out in rotation from a random start, so a
// device gives a wire number twice only after 16 million others. A new QP's number is its wire
// number without the lap. One that takes over a number gets a wire number like any other.
class QueuePairTable {
 public:
  QueuePairTable(uint8_t instance, uint64_t random);

  static bool IsWireNumber(uint32_t qp) { return qp >> 24 != 0; }

  // For a new connection. See QueuePairOptions::number.
  absl::StatusOr<QpNumbers> Draw(std::optional<uint32_t> number);
  QueuePairSlot& Add(std::unique_ptr<QueuePairSlot> qp);
  // Call as it closes.
  void Linger(QueuePairSlot& qp);
  // The one that has lingered longest, if too many do, or if they use up the numbers.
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

  uint32_t prefix_;
  uint32_t serial_;  // The next lap and index.
  IntrusiveQueue<QueuePairSlot> lingering_;
  size_t lingering_count_ = 0;
  size_t most_open_ = 0;
  absl::flat_hash_map<uint32_t, std::unique_ptr<QueuePairSlot>> by_wire_number_;
  absl::flat_hash_map<uint32_t, QueuePairSlot*> by_number_;  // The latest to have each.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QUEUE_PAIR_TABLE_H_
