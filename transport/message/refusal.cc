#include "transport/message/refusal.h"

#include "absl/strings/str_format.h"

namespace metaroce::transport {

Refusal NotNow(PacketOutcome outcome) { return {outcome, {CompletionStatus::kFlushed, {}}}; }

Refusal Malformed(const QueueContext& context, const char* what) {
  return {PacketOutcome::kInvalidRequest,
          {CompletionStatus::kRemoteInvalidRequest,
           absl::StrFormat("%s sent %s; our MTU is %d", context.peer, what, context.config.mtu)}};
}

Refusal NotEnabled(const QueueContext& context, Access access) {
  const char* what = access == Access::kRemoteWrite  ? "a write"
                     : access == Access::kRemoteRead ? "a read"
                                                     : "an atomic";
  return {PacketOutcome::kInvalidRequest,
          {CompletionStatus::kRemoteInvalidRequest,
           absl::StrFormat("%s sent %s, which this queue pair's remote access does not allow",
                           context.peer, what)}};
}

Refusal NoAccess(const QueueContext& context, const char* verb, const wire::Reth& target,
                 uint64_t length) {
  return {PacketOutcome::kAccessError,
          {CompletionStatus::kRemoteAccessError,
           absl::StrFormat("%s tried to %s %d bytes at %#x with key %#x, which no region allows",
                           context.peer, verb, length, target.address, target.key)}};
}

Refusal MemoryGone(const QueueContext& context, const char* verb, const wire::Reth& target) {
  return {PacketOutcome::kAccessError,
          {CompletionStatus::kRemoteAccessError,
           absl::StrFormat("%s tried to %s %d bytes at %#x with key %#x, but that memory %s",
                           context.peer, verb, target.length, target.address, target.key,
                           kMemoryIsGone)}};
}

Refusal ReceiveTooShort(const QueueContext& context, uint64_t at_least, uint64_t receive) {
  return {PacketOutcome::kInvalidRequest,
          {CompletionStatus::kLocalLengthError,
           absl::StrFormat("%s sent at least %d bytes to a receive of %d", context.peer, at_least,
                           receive)},
          true};
}

Refusal ReceiveRegionGone() {
  return {PacketOutcome::kOperationalError,
          {CompletionStatus::kLocalProtectionError,
           "the region of a receive was destroyed before its message came, or never allowed its "
           "buffer to be written"},
          true};
}

Refusal ReceiveMemoryGone() {
  return {PacketOutcome::kOperationalError,
          {CompletionStatus::kLocalProtectionError,
           absl::StrFormat("the memory of a receive %s", kMemoryIsGone)},
          true};
}

Refusal MayNotInvalidate(const QueueContext& context, uint32_t key) {
  return {PacketOutcome::kAccessError,
          {CompletionStatus::kInvalidationError,
           absl::StrFormat("%s tried to invalidate key %#x, which no region allows", context.peer,
                           key)},
          true};
}

}  // namespace metaroce::transport
