#ifndef METAROCE_TRANSPORT_DATAGRAM_DATAGRAM_QPS_H_
#define METAROCE_TRANSPORT_DATAGRAM_DATAGRAM_QPS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "absl/container/node_hash_map.h"
#include "base/intrusive_queue.h"
#include "base/timer_queue.h"
#include "transport/datagram/datagram_receiver.h"
#include "transport/datagram/datagram_sender.h"
#include "transport/message/tag_set.h"
#include "transport/qp/engine_context.h"

namespace metaroce::transport {

struct DatagramQpOptions {
  TransportConfig config;
  uint32_t domain = 0;
  TagOptions queues;
};

// Its owner may read it, but changes its sender through DatagramQps.
class DatagramQp {
 public:
  DatagramQp(EngineContext& engine, Counters& counters, uint32_t number,
             const DatagramQpOptions& options, uint32_t random);

  uint32_t number() const { return context_.qp_number; }
  const DatagramSender& sender() const { return sender_; }
  DatagramReceiver& receiver() { return receiver_; }

 private:
  friend class DatagramQps;

  const TransportConfig config_;
  QueueContext context_;
  CompletionSink sink_;
  DatagramSender sender_;
  DatagramReceiver receiver_;
  bool aborted_ = false;
  QueueLink<DatagramQp> turn_{this};
  TimerQueue<DatagramQp>::Timer timer_{this};
};

// An engine's datagram QPs. It finds them, gives them turns, runs their timers and sends their
// receipts. The calling contract is the engine's.
class DatagramQps {
 public:
  DatagramQps(EngineContext& engine, const TransportConfig& config, Counters& counters)
      : engine_(engine), ack_dscp_(config.ack_dscp), counters_(counters) {}

  // The result lasts until Close().
  DatagramQp& Open(uint32_t number, const DatagramQpOptions& options, uint32_t random);
  void Close(Time now, DatagramQp& qp);

  absl::Status Post(Time now, DatagramQp& qp, std::span<const LocalBuffer> list,
                    const Destination& to, const RequestOptions& options);
  static void Resume(DatagramQp& qp) {
    if (!qp.aborted_) qp.sender_.Resume();
  }
  void Abort(Time now, DatagramQp& qp, std::string_view cause);
  // How many completions the pending sends of all QPs will add to `ring`.
  size_t CompletionsDue(const CompletionRing& ring) const;

  void HandleDatagram(Time now, const wire::ControlPacket& packet, const Route& from);
  void HandleReceipt(Time now, const wire::ControlPacket& packet, const Route& from);
  Time deadline() const { return timers_.deadline(); }
  void HandleTimers(Time now);

  bool HasOutput() const { return owed_ || WantsTurn(); }
  // Adds the receipt that is owed, if any, to the engine's replies.
  void ReleaseReceipt() {
    if (owed_) AddReceipt();
  }
  bool WantsTurn() const { return !ready_.empty(); }
  // See DatagramSender::TakeTurn().
  bool TakeTurn(Time now, Outbox& outbox);

 private:
  // A burst is mostly of one stream, and then needs only its last receipt.
  struct OwedReceipt {
    wire::BaseHeader base;
    wire::Timestamp echo;
    wire::Receipt receipt;
    Route route;
  };

  DatagramQp* Find(uint32_t number);
  void AddReceipt();
  void Reschedule(Time now, DatagramQp& qp);

  EngineContext& engine_;
  uint32_t ack_dscp_;
  Counters& counters_;
  std::optional<OwedReceipt> owed_;
  IntrusiveQueue<DatagramQp> ready_;
  TimerQueue<DatagramQp> timers_;
  absl::node_hash_map<uint32_t, DatagramQp> qps_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_DATAGRAM_DATAGRAM_QPS_H_
