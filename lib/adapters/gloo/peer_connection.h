// The queue pair between two ranks. Tag 0 carries messages, in order. Tag 1 carries the reads that
// move large transfers, so that no message waits behind one. Every call needs the hub's lock.

#ifndef METAROCE_LIB_ADAPTERS_GLOO_PEER_CONNECTION_H_
#define METAROCE_LIB_ADAPTERS_GLOO_PEER_CONNECTION_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/adapters/gloo/dispatcher.h"
#include "metaroce/queue_pair.h"

namespace metaroce::gloo_transport {

enum class Kind : uint8_t {
  kEager,     // A whole transfer, in the payload.
  kOffer,     // A transfer for the peer to read from `source`.
  kWithdraw,  // The buffer behind an offer has gone.
  kReceipt,   // An offer has been read. It stands in for a last ack that is lost as a rank leaves.
  kCredit,    // Nothing but the count that every message has.
  kLeave,     // From exit(). In this and the next two, `id` counts the peer's reads that are done.
  kClose,     // The last message.
  kGiveUp,    // The same, with the reason in the payload.
};

struct Header {
  Kind kind = Kind::kEager;
  bool bound = false;
  uint32_t id = 0;  // Of an offer.
  uint64_t slot = 0;
  uint64_t offset = 0;  // Within a bound receive buffer.
  RemoteBuffer source = {};
};

// The settings of a link, from those of its device.
TransportConfig LinkSettings(TransportConfig transport);

class Link {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnMessage(int peer, const Header& header, std::span<const std::byte> payload) = 0;
    // A read of ours, or the peer's read of our offer, is complete. It may be told twice.
    virtual void OnMoved(uint32_t id) = 0;
    // Once, and last. error() says why.
    virtual void OnEnd(int peer) = 0;
  };

  // `patience` is how long a rank that is done stays for the peer to take what it has sent.
  static absl::StatusOr<std::unique_ptr<Link>> Open(Hub& hub, Listener& listener, int peer,
                                                    Duration patience);
  Link(Hub& hub, Listener& listener, int peer, Duration patience, QueuePair qp, Tag bulk);
  ~Link();

  const std::vector<char>& address() const { return address_; }
  absl::Status Connect(std::span<const char> peer_address);
  bool connected() const { return connected_; }

  // Each eager message takes a credit until the peer has found it a buffer. That bounds the memory
  // of a rank whose peer runs ahead.
  bool HasCredit() const;
  void ReturnCredit();

  // These queue without limit. A failure ends the link later, never within the call.
  void Send(const Header& header, std::span<const std::byte> payload = {});
  void Read(uint32_t id, const LocalBuffer& into, const Header& offer);
  // Gives the peer an empty read to answer, unless it owes an answer already. The device notices
  // only a process that has ended, and not a queue pair that has gone, or a `timeout` with nothing
  // pending.
  void Probe();

  // How many messages there have been, and whether the peer has the first so many, or never will.
  uint64_t sent() const { return sent_; }
  bool IsDoneWith(uint64_t messages) const { return delivered_ >= messages || !error_.ok(); }

  // Each tells the peer, and ends the link.
  void Close();
  void GiveUp(const std::string& reason);
  // For exit(), after which no lost ack is sent again. The link works until the process ends.
  void Leave();

  // OK until it ends.
  const absl::Status& error() const { return error_; }
  bool closed_by_peer() const { return closed_by_peer_; }
  // After a farewell: whether the peer has yet to acknowledge something, and is worth waiting for.
  bool KeepsUs() const;
  // Whether messages wait for room in the queue pair.
  bool backlogged() const { return error_.ok() && !waiting_messages_.empty(); }

  void HandleMessage(std::span<const std::byte> bytes);
  void HandleCompletion(const Completion& completion);

 private:
  struct WaitingRead {
    uint32_t id;
    LocalBuffer into;
    Header offer;
  };

  absl::Status Post(std::span<const std::byte> head, std::span<const std::byte> payload);
  void PostWaiting();
  void Check(const absl::Status& posted);
  void SayFarewell(Kind kind, const std::string& reason);
  void FinishServedReads(uint32_t served);
  void End(const std::string& reason);

  Hub& hub_;
  Listener& listener_;
  const int peer_;
  const Duration patience_;
  std::deque<std::optional<Block>> unacknowledged_;  // An inline message has no block.
  QueuePair qp_;
  Tag bulk_;
  const std::vector<char> address_;

  std::deque<std::vector<std::byte>> waiting_messages_;
  std::deque<WaitingRead> waiting_reads_;
  std::deque<uint32_t> reads_;  // The ids of those posted, in order.
  // Running counts of our reads that have completed, and of the peer's.
  uint32_t reads_completed_ = 0;
  uint32_t reads_served_ = 0;

  // Counts of messages: all, those up to the last that was no farewell, and those acknowledged.
  uint64_t sent_ = 0;
  uint64_t last_data_ = 0;
  uint64_t delivered_ = 0;
  // When we said farewell, or the peer has since acknowledged something.
  std::optional<Time> waiting_since_;

  // Running counts of eager messages, which wrap.
  uint32_t eager_sent_ = 0;
  uint32_t eager_taken_by_peer_ = 0;
  uint32_t eager_taken_ = 0;
  uint32_t eager_reported_ = 0;

  bool connected_ = false;
  bool probing_ = false;
  bool gave_up_ = false;
  bool closed_by_peer_ = false;
  bool peer_leaving_ = false;
  bool peer_gone_ = false;
  absl::Status refused_post_;
  absl::Status error_;
};

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_ADAPTERS_GLOO_PEER_CONNECTION_H_
