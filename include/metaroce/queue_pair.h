#ifndef METAROCE_QUEUE_PAIR_H_
#define METAROCE_QUEUE_PAIR_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "metaroce/address.h"
#include "metaroce/buffer.h"
#include "metaroce/completion_queue.h"
#include "metaroce/config.h"
#include "metaroce/handle.h"
#include "metaroce/request.h"

namespace metaroce {

struct QueuePairOptions {
  // How many requests, and how many receives, may be pending at once: 1 to 32768.
  uint32_t send_depth = 1024;
  uint32_t receive_depth = 1024;
  // Where receives complete, if not with the requests.
  CompletionQueue* receive_cq = nullptr;
  // In place of the device's Config::transport.
  std::optional<TransportConfig> transport = {};
};

// One ordered stream of messages within a queue pair (§3.1).
//
// A post that returns OK gives exactly one completion, in posting order, and its buffer belongs to
// the library until then. A post that returns an error gives none and changes nothing:
// ResourceExhausted means that the queue is full until an earlier request completes.
//
// Bytes land in any order. Only a completion says that a message is whole; the peer's completion
// of a send or a write with immediate says so of all earlier messages too (§3.2.1).
class Tag {
 public:
  // Copies `from` to the start of `to`.
  absl::Status Write(const LocalBuffer& from, const RemoteBuffer& to,
                     const RequestOptions& options = {});
  // Copies `from` into the peer's next receive, waiting for one if need be.
  absl::Status Send(const LocalBuffer& from, const RequestOptions& options = {});
  // May be posted before Connect(). A write with immediate needs no buffer: pass {}.
  absl::Status Receive(const LocalBuffer& into, const ReceiveOptions& options = {});

  // OK, or why this tag's send or receive queue has stopped.
  absl::Status error() const;

 protected:
  Tag(internal::Handle<internal::QueuePairState> state, uint8_t tag)
      : state_(std::move(state)), tag_(tag) {}

  internal::QueuePairState& state() const { return *state_.shared(); }

 private:
  internal::Handle<internal::QueuePairState> state_;
  uint8_t tag_;
};

// A reliable connection to one other queue pair, which also serves as its own tag 0. Destroying it
// drops what is pending, without completions.
class QueuePair : public Tag {
 public:
  Address address() const;
  uint32_t number() const;
  // The payload of a full packet. Connect() may lower it to the peer's.
  uint32_t mtu() const;

  // Pairs our planes with the peer's by position, as far as both have them. It does not wait, and
  // requests may be posted at once: they wait until the peer has connected too.
  absl::Status Connect(const Address& peer);

 private:
  friend class ProtectionDomain;

  explicit QueuePair(internal::Handle<internal::QueuePairState> state) : Tag(std::move(state), 0) {}
};

}  // namespace metaroce

#endif  // METAROCE_QUEUE_PAIR_H_
