// The values that name registered memory in a request.

#ifndef METAROCE_BUFFER_H_
#define METAROCE_BUFFER_H_

#include <cstddef>
#include <cstdint>

namespace metaroce {

// What may be done to a memory region. Local reads are always allowed.
enum class Access : uint32_t {
  kLocalRead = 0,
  kLocalWrite = 1U << 0,
  kRemoteWrite = 1U << 1,
};

constexpr Access operator|(Access a, Access b) {
  return static_cast<Access>(static_cast<uint32_t>(a) | static_cast<uint32_t>(b));
}

constexpr bool Allows(Access granted, Access wanted) { return (granted | wanted) == granted; }

// Bytes of a local memory region. Posting checks them against the region.
struct LocalBuffer {
  std::byte* data = nullptr;
  size_t size = 0;
  uint32_t key = 0;

  LocalBuffer Slice(size_t offset, size_t length) const { return {data + offset, length, key}; }
};

// Bytes of a peer's memory region. The peer checks them against the region.
struct RemoteBuffer {
  uint64_t address = 0;
  uint64_t size = 0;
  uint32_t key = 0;

  RemoteBuffer Slice(uint64_t offset, uint64_t length) const {
    return {address + offset, length, key};
  }

  friend bool operator==(const RemoteBuffer&, const RemoteBuffer&) = default;
};

}  // namespace metaroce

#endif  // METAROCE_BUFFER_H_
