// The connection between two ranks. Tag 0 of its main queue pair carries messages, in order. Large
// transfers go by StripedReads, so that no message waits behind one. Every call needs the
// dispatcher's lock.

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
#include "lib/adapters/gloo/message.h"
#include "lib/adapters/gloo/striped_reads.h"
#include "metaroce/queue_pair.h"

namespace metaroce::gloo_transport {

// The settings of a connection, from those of its device.
TransportConfig ConnectionSettings(TransportConfig transport);
// The same, and suited to the device's planes.
TransportConfig SettingsOn(const Device& device);

class PeerConnection final : private StripedReads::Listener {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void OnMessage(int peer, const Header& header, std::span<const std::byte> payload) = 0;
    // A read of ours, or the peer's read of our offer, is complete.
    virtual void OnRead(uint32_t id) = 0;
    // Once, and last. error() says why.
    virtual void OnEnd(int peer) = 0;
  };

  // `close_timeout` is how long a rank that closes waits for the peer to acknowledge its data.
  static absl::StatusOr<std::unique_ptr<PeerConnection>> Open(Dispatcher& dispatcher, Owner& owner,
                                                              int peer, Duration close_timeout);
  PeerConnection(Dispatcher& dispatcher, Owner& owner, int peer, Duration close_timeout,
                 QueuePair qp, Tag first_stripe);
  ~PeerConnection() override;

  const std::vector<char>& address() const { return address_; }
  absl::Status Connect(std::span<const char> peer_address);
  bool connected() const { return connected_; }
  // Whether the peer runs on the same cores as this rank.
  bool shares_cores() const { return shares_cores_; }

  // Each eager message takes a credit until the peer has found it a buffer. That bounds the memory
  // of a rank whose peer runs ahead.
  bool HasCredit() const;
  void ReturnCredit();

  // These queue without limit. A failure ends the connection later, never within the call.
  void Send(Header header, std::span<const std::byte> payload = {});
  void Read(uint32_t id, const LocalBuffer& into, const Header& offer);
  // Gives the peer an empty read to answer, unless it owes an answer already. Without one the
  // device would notice a process that has ended, but not a destroyed queue pair or a silent peer.
  void Probe();

  // How many messages have been sent, and whether that many have arrived or never will.
  uint64_t sent() const { return sent_; }
  bool IsDoneWith(uint64_t messages) const { return delivered_ >= messages || !error_.ok(); }

  // Each tells the peer, and ends the connection.
  void Close();
  void GiveUp(const std::string& reason);
  // For exit(), after which no lost ack is sent again. The connection works until the process ends.
  void Leave();

  // OK until it ends.
  const absl::Status& error() const { return error_; }
  bool closed_by_peer() const { return closed_by_peer_; }
  // After a goodbye: whether the peer has yet to acknowledge something, and is worth waiting for.
  bool AwaitsAcks() const;
  // Whether messages wait for room in the queue pair.
  bool backlogged() const { return error_.ok() && !waiting_messages_.empty(); }

  void HandleMessage(std::span<const std::byte> bytes);
  void HandleCompletion(const Completion& completion);

 private:
  void OnRead(uint32_t id) override { owner_.OnRead(id); }
  void OnPosted(const absl::Status& status) override;

  absl::Status Post(std::span<const std::byte> head, std::span<const std::byte> payload);
  void OpenStripes();
  void HandleGoodbye(Kind kind, std::span<const std::byte> payload);
  void HandleFailure(const Completion& completion);
  void RefuseMessage();
  void SendGoodbye(Kind kind, const std::string& reason);
  void End(const std::string& reason);

  Dispatcher& dispatcher_;
  Owner& owner_;
  const int peer_;
  const Duration close_timeout_;
  std::deque<std::optional<Block>> unacknowledged_;  // An inline message has no block.
  QueuePair qp_;
  StripedReads reads_;
  const std::vector<char> address_;

  std::deque<std::vector<std::byte>> waiting_messages_;

  // Counts of messages: all, those up to the last that was no goodbye, and those acknowledged.
  uint64_t sent_ = 0;
  uint64_t last_data_ = 0;
  uint64_t delivered_ = 0;
  // When we said goodbye, or the peer has since acknowledged something.
  std::optional<Time> waiting_since_;

  // Running counts of eager messages, which wrap.
  uint32_t eager_sent_ = 0;
  uint32_t eager_taken_by_peer_ = 0;
  uint32_t eager_taken_ = 0;
  uint32_t eager_reported_ = 0;

  bool connected_ = false;
  bool shares_cores_ = false;
  uint8_t peer_shards_ = 1;
  bool stripes_opened_ = false;
  bool gave_up_ = false;
  bool closed_by_peer_ = false;
  bool peer_leaving_ = false;
  bool peer_gone_ = false;
  absl::Status refused_post_;
  absl::Status error_;
};

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_ADAPTERS_GLOO_PEER_CONNECTION_H_
