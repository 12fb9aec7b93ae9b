#ifndef METAROCE_TRANSPORT_MEMORY_PROGRAM_BYTES_H_
#define METAROCE_TRANSPORT_MEMORY_PROGRAM_BYTES_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "absl/functional/function_ref.h"
#include "metaroce/buffer.h"
#include "metaroce/provider.h"
#include "transport/wire/codec.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

class RegionTable;

// For error messages, to follow the words "the memory".
inline constexpr char kMemoryIsGone[] = "was unmapped, protected or truncated while still in use";

// See ProgramBytes::StoreInOrder(). There must be at least one byte.
inline void CopyInOrder(std::byte* to, std::span<const std::byte> bytes) {
  const bool has_word = bytes.size() >= sizeof(uint64_t);
  const size_t body = bytes.size() - (has_word ? sizeof(uint64_t) : 1);
  if (body > 0) std::memcpy(to, bytes.data(), body);
#if !defined(__SANITIZE_THREAD__)  // GCC's ThreadSanitizer has no fences.
  std::atomic_thread_fence(std::memory_order_release);
#endif
  if (has_word) {
    std::memcpy(to + body, bytes.data() + body, sizeof(uint64_t));
  } else {
    to[body] = bytes.back();
  }
}

// A range of the program's memory. It gives out no pointer, so its members and CopySeries are the
// only code that reads or writes there. Each fails, perhaps part way, if the memory has been
// unmapped, protected or truncated since it was registered.
//
// Use it at once: it does not notice that its region has been destroyed.
class ProgramBytes {
 public:
  // Stands for memory that may not be accessed. It converts to false.
  ProgramBytes() = default;
  // The buffer must have been checked against its region. Key 0 means that it is in no region.
  ProgramBytes(const RegionTable& regions, const LocalBuffer& buffer)
      : regions_(&regions), buffer_(buffer) {}

  explicit operator bool() const { return regions_ != nullptr; }
  size_t size() const { return buffer_.size; }
  // For telling whether two ranges overlap, whichever keys and addresses a peer named them by.
  uintptr_t address() const { return reinterpret_cast<uintptr_t>(buffer_.data); }
  ProgramBytes Slice(size_t offset, size_t length) const {
    return {*regions_, buffer_.Slice(offset, length)};
  }

  // Each takes a range within size().
  [[nodiscard]] bool Load(size_t offset, std::span<std::byte> into) const;
  [[nodiscard]] bool Store(size_t offset, std::span<const std::byte> bytes) const;
  // A thread that sees the last 8 bytes (or the last byte, of fewer than 8) also sees everything
  // that was stored before them.
  [[nodiscard]] bool StoreInOrder(size_t offset, std::span<const std::byte> bytes) const;

  // Stores the pieces that next() returns, each of `piece_bytes`, one after another until the range
  // is full or next() returns null. Returns how many it stored whole. next() must not allocate,
  // free or lock.
  uint32_t StoreEach(size_t piece_bytes, absl::FunctionRef<const std::byte*()> next) const;

  // For 8 aligned bytes, which other devices and the program's own threads may be changing too.
  [[nodiscard]] bool FetchAdd(uint64_t addend, uint64_t& original) const;
  [[nodiscard]] bool CompareSwap(uint64_t expected, uint64_t desired, uint64_t& original) const;

  // Makes these bytes the packet's payload. Only EncodeData() and EncodeTrain() may then read it.
  void LendTo(wire::DataPacket& packet) const {
    packet.payload = {buffer_.data, buffer_.size};
    packet.payload_key = buffer_.key;
  }

 private:
  friend class CopySeries;

  const RegionTable* regions_ = nullptr;
  LocalBuffer buffer_;
};

// As wire::Encode(), but returns 0 if the payload cannot be read.
size_t EncodeData(const RegionTable& regions, const wire::DataPacket& packet,
                  const wire::Framing& framing, std::byte* out);

// Adds a wire::Train of `packets` behind `leader`, the outbox's last packet. Their payloads follow
// the leader's in memory. Those from index `first_asking` on request an ack. Returns how many it
// added, which is fewer if a payload cannot be read.
uint32_t EncodeTrain(const RegionTable& regions, const wire::DataPacket& leader,
                     const wire::Framing& framing, uint32_t packets, uint32_t first_asking,
                     Outbox& outbox);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MEMORY_PROGRAM_BYTES_H_
