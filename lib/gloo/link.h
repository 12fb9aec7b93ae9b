// The queue pair between two ranks. Tag 0 carries messages, in order. Tag 1 carries the reads that
// move large transfers, so that no message waits behind one. Every call needs the hub's lock.

#ifndef METAROCE_LIB_GLOO_LINK_H_
#define METAROCE_LIB_GLOO_LINK_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/gloo/hub.h"
#include "metaroce/queue_pair.h"

namespace metaroce::gloo_transport {

enum class Kind : uint8_t {
  kEager,     // A whole transfer, in the payload.
  kOffer,     // A transfer for the peer to read from `source`.
  kWithdraw,  // The buffer behind an offer has gone.
  kReceipt,   // An offer has been read. It stands in for a last ack that is lost as a rank leaves.
  kCredit,    // Nothing but the count that every message has.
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

class Link {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnMessage(int peer, const Header& header, std::span<const std::byte> payload) = 0;
    // A read of ours, or the peer's read of our offer, is complete.
    virtual void OnMoved(uint32_t id) = 0;
    // Once, and last. error() says why.
    virtual void OnEnd(int peer) = 0;
  };

  // `patience` is how long the peer may take to connect.
  static absl::StatusOr<std::unique_ptr<Link>> Open(Hub& hub, Listener& listener, int peer,
                                                    Duration patience);
  Link(Hub& hub, Listener& listener, int peer, QueuePair qp, Tag bulk);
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

  // Each tells the peer, and ends the link.
  void Close();
  void GiveUp(const std::string& reason);

  // OK until it ends.
  const absl::Status& error() const { return error_; }
  bool closed_by_peer() const { return closed_by_peer_; }
  // Whether a peer that may still be there has yet to acknowledge something.
  bool OwesAnything() const { return Owed() > 0; }
  bool OwesData() const { return Owed() > (said_farewell_ ? 1 : 0); }

  void HandleMessage(std::span<const std::byte> bytes);
  void HandleCompletion(const Completion& completion);

 private:
  struct WaitingRead {
    uint32_t id;
    LocalBuffer into;
    Header offer;
  };

  size_t Owed() const { return peer_gone_ ? 0 : unacknowledged_.size() + waiting_messages_.size(); }
  absl::Status Post(std::span<const std::byte> head, std::span<const std::byte> payload);
  void PostWaiting();
  void Check(const absl::Status& posted);
  void SayFarewell(Kind kind, const std::string& reason);
  void End(const std::string& reason);

  Hub& hub_;
  Listener& listener_;
  const int peer_;
  std::deque<std::optional<Block>> unacknowledged_;  // An inline message has no block.
  QueuePair qp_;
  Tag bulk_;
  const std::vector<char> address_;

  std::deque<std::vector<std::byte>> waiting_messages_;
  std::deque<WaitingRead> waiting_reads_;
  uint32_t reads_ = 0;

  // Running counts of eager messages, which wrap.
  uint32_t eager_sent_ = 0;
  uint32_t eager_taken_by_peer_ = 0;
  uint32_t eager_taken_ = 0;
  uint32_t eager_reported_ = 0;

  bool connected_ = false;
  bool said_farewell_ = false;
  bool closed_by_peer_ = false;
  bool peer_gone_ = false;
  absl::Status refused_post_;
  absl::Status error_;
};

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_GLOO_LINK_H_
