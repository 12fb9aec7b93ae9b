#ifndef METAROCE_LIB_TRANSFER_MESSAGE_STREAM_H_
#define METAROCE_LIB_TRANSFER_MESSAGE_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "metaroce/protection_domain.h"

namespace metaroce::transfer::internal {

// Carries messages of any length over one tag, in order, as inline sends. The immediate of each
// says whether it ends its message.
class MessageStream {
 public:
  static constexpr uint32_t kReceives = 64;

  // Its completions have the given id. It takes no message longer than `max_bytes`.
  static absl::StatusOr<MessageStream> Create(ProtectionDomain& domain, Tag& tag, uint64_t id,
                                              size_t max_bytes);

  void Send(std::string message);
  // Nothing arrives without it.
  void PostReceives();

  // Returns the message that this completion ends, if any.
  absl::StatusOr<std::optional<std::string>> Handle(const Completion& completion);

  // Of whole messages.
  uint64_t acknowledged() const { return acknowledged_; }
  uint64_t received() const { return received_; }
  bool all_acknowledged() const { return unsent_.empty() && in_flight_.empty(); }

 private:
  MessageStream(Tag& tag, uint64_t id, size_t max_bytes, std::unique_ptr<char[]> slots,
                MemoryRegion region);

  void PostSends();

  Tag* tag_;
  uint64_t id_;
  size_t max_bytes_;

  std::deque<std::string> unsent_;
  size_t posted_of_first_ = 0;
  std::deque<bool> in_flight_;  // Whether each send ends a message.
  uint64_t acknowledged_ = 0;

  std::unique_ptr<char[]> slots_;
  MemoryRegion region_;
  uint64_t receives_posted_ = 0;
  uint64_t receives_done_ = 0;
  std::string partial_;
  uint64_t received_ = 0;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_MESSAGE_STREAM_H_
