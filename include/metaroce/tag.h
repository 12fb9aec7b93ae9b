#ifndef METAROCE_TAG_H_
#define METAROCE_TAG_H_

#include <cstdint>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "metaroce/buffer.h"
#include "metaroce/handle.h"
#include "metaroce/memory_window.h"
#include "metaroce/request.h"

namespace metaroce {

// The numbers of a tag's first message (§2.2, §2.4).
struct FirstMessage {
  uint16_t msn = 0;
  uint16_t csn = 0;
};

// One stream of messages within a queue pair (§3.1). It talks to the peer's tag of the same number,
// and neither waits for the other tags nor fails with them.
//
// A post that returns OK gives exactly one completion, unless it is unsignalled and succeeds, and
// its buffers belong to the library until then. A post that returns an error gives none and changes
// nothing: ResourceExhausted means that the queue is full until an earlier request completes.
//
// Bytes land in any order. Only a completion says that a message is whole; on an ordered tag, the
// peer's completion of a message says so of all earlier writes and sends too (§3.2.1).
//
// Destroying a tag drops what is pending without completions, except that receives taken from a
// shared queue are flushed.
class Tag {
 public:
  // Copies `from` to the start of `to`.
  absl::Status Write(const Buffers& from, const RemoteBuffer& to,
                     const RequestOptions& options = {});
  // Fills `into` from the start of `from`.
  absl::Status Read(const Buffers& into, const RemoteBuffer& from,
                    const RequestOptions& options = {});
  // Copies `from` into the peer's next receive, waiting for one if need be.
  absl::Status Send(const Buffers& from, const RequestOptions& options = {});
  // May be posted before Connect(). A write or read with immediate needs no buffer: pass {}.
  absl::Status Receive(const Buffers& into, const ReceiveOptions& options = {});

  // Each acts on the uint64_t at the start of `target`, which must be aligned to 8 bytes, once all
  // earlier messages of the tag have landed. `original`, of 8 bytes, gets the value from before.
  absl::Status FetchAdd(const LocalBuffer& original, const RemoteBuffer& target, uint64_t addend,
                        const RequestOptions& options = {});
  absl::Status CompareSwap(const LocalBuffer& original, const RemoteBuffer& target,
                           uint64_t expected, uint64_t desired, const RequestOptions& options = {});

  // These two send nothing. Each takes effect once all earlier requests have started, and before
  // any later one does. The window is the one with that key, and to be invalidated must be of
  // type 2 and not serve another queue pair. What they do wrong fails them in their turn, with
  // kWindowError.
  absl::Status Bind(const Binding& binding, const RequestOptions& options = {});
  absl::Status Invalidate(uint32_t key, const RequestOptions& options = {});

  // Posts all of these in order, or after an error none. It is cheaper than a call for each, and
  // they leave together. The list need not outlast the call. It cannot hold receives or pings, and
  // one that is longer than `send_depth` is an InvalidArgument.
  absl::Status Post(std::span<const WorkRequest> requests);

  // Sends one echo request about this tag (§8.7.1). It completes beside the requests, but out of
  // their order, and its failure stops nothing.
  absl::Status Ping(const PingOptions& options = {});

  // These set the first MSN and CSN after the tag is made (§10.3). SetFirstSent() works until a
  // request is posted, and SetFirstReceived() until the queue pair connects. The peer's tag must be
  // given the same numbers, whatever our address says. They last until Reset().
  absl::Status SetFirstSent(FirstMessage first);
  absl::Status SetFirstReceived(FirstMessage first);

  // Stops and flushes this tag alone.
  void AbortTag();

  uint8_t tag_number() const;
  // How many more requests its send queue takes now. Only a post lowers it.
  uint32_t send_room() const;
  // OK, or why this tag's send or receive queue has stopped.
  absl::Status error() const;

 protected:
  explicit Tag(internal::Handle<internal::TagState> state) : state_(std::move(state)) {}

  internal::TagState& state() const { return *state_.shared(); }

 private:
  friend class QueuePair;

  internal::Handle<internal::TagState> state_;
};

}  // namespace metaroce

#endif  // METAROCE_TAG_H_
