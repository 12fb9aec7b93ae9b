#ifndef METAROCE_TRANSPORT_DATAGRAM_DATAGRAM_SENDER_H_
#define METAROCE_TRANSPORT_DATAGRAM_DATAGRAM_SENDER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/intrusive_queue.h"
#include "base/net/ip_address.h"
#include "base/ring.h"
#include "base/timer_queue.h"
#include "metaroce/datagram_queue_pair.h"
#include "transport/datagram/stream.h"
#include "transport/message/request_slots.h"
#include "transport/message/tag_set.h"
#include "transport/qp/engine_context.h"

namespace metaroce::transport {

// The send queue of a datagram QP. A post copies the message, and gives it to the Stream for its
// destination. Sends complete in posting order, each once its stream is done with it.
class DatagramSender {
 public:
  DatagramSender(EngineContext& engine, QueueContext& context, CompletionSink& sink,
                 const TagOptions& options, uint32_t first_stream)
      : engine_(engine),
        context_(context),
        slots_(sink, options.send_depth),
        max_bytes_(std::min<uint64_t>(options.max_send_bytes, engine.max_mtu)),
        next_stream_(first_stream) {}

  absl::Status Post(Time now, std::span<const LocalBuffer> list, const Destination& to,
                    const RequestOptions& options);
  uint32_t room() const { return slots_.room(); }
  // How many of the pending sends will give a completion.
  size_t CompletionsDue() const;

  // Whether a failed send has completed, and so flushes those that are posted now.
  bool stopped() const { return flushed_ && sends_.empty(); }
  void Resume() {
    if (stopped()) flushed_.reset();
  }
  // Flushes later posts. A NIC sends at the post, so some programs post a last message and leave:
  // what has never been sent goes now, as far as there is room, and the rest is flushed.
  void Stop(Time now, const Failure& failure);

  bool HasOutput() const { return !ready_.empty(); }
  // Adds a burst of the next stream, which must be waiting. Returns false if its port is busy.
  bool TakeTurn(Time now, Outbox& outbox);
  void HandleReceipt(Time now, const wire::ControlPacket& packet, const wire::Receipt& receipt,
                     const Route& from);
  Time deadline() const { return timers_.deadline(); }
  void HandleTimers(Time now);

 private:
  struct Send {
    RequestOptions options;
    wire::DatagramHeader header;
    std::vector<std::byte> data;  // Room for the header, and then the message.
    std::optional<Failure> failure;
    uint8_t dscp = 0;
    bool done = false;
  };

  using PeerKey = std::tuple<uint8_t, IpAddress, uint32_t>;  // Plane, host and QP number.

  struct Peer {
    Peer(const TransportConfig& config, uint32_t id, uint32_t its_qp_number, const Route& its_route)
        : stream(config, id), qp_number(its_qp_number), route(its_route) {}

    Stream stream;
    uint32_t qp_number;
    Route route;
    Ring<uint32_t> sends;  // The numbers of those that the stream has.
    Time last_used = {};
    QueueLink<Peer> turn{this};
    TimerQueue<Peer>::Timer timer{this};
  };

  Send& At(uint32_t number) { return sends_[number - head_]; }
  absl::StatusOr<Peer*> PeerAt(const Destination& to);
  std::optional<Failure> Copy(std::span<const LocalBuffer> list, bool inline_data,
                              std::vector<std::byte>& data);
  void SendNext(Time now, Peer& peer,
                absl::FunctionRef<void(const wire::ControlPacket&, const Route&)> write);
  void FinishUnconfirmed(Peer& peer);
  void Finish(Peer& peer, uint32_t count);
  void Reschedule(Peer& peer);
  void CompleteInOrder();

  EngineContext& engine_;
  QueueContext& context_;
  RequestSlots slots_;
  uint64_t max_bytes_;
  Ring<Send> sends_;
  uint32_t head_ = 0;  // The number of the oldest.
  std::optional<Failure> flushed_;
  uint32_t next_stream_;
  std::vector<std::byte> copied_;  // It changes places with a Send's data.
  IntrusiveQueue<Peer> ready_;
  TimerQueue<Peer> timers_;
  std::map<PeerKey, Peer> peers_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_DATAGRAM_DATAGRAM_SENDER_H_
