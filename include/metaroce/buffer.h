// The values that name registered memory in a request.

#ifndef METAROCE_BUFFER_H_
#define METAROCE_BUFFER_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

namespace metaroce {

// What may be done to a memory region. Local reads are always allowed.
enum class Access : uint32_t {
  kLocalRead = 0,
  kLocalWrite = 1U << 0,
  kRemoteWrite = 1U << 1,
  kRemoteRead = 1U << 2,
  kRemoteAtomic = 1U << 3,
  // A peer's Send with Invalidate may end all remote access (§8.8.4). Local access stays.
  kRemoteInvalidate = 1U << 4,
  kBindWindows = 1U << 5,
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

inline constexpr size_t kMaxBuffers = 32;

// A request's local bytes: none, a buffer or region, or a list of buffers that count as one run of
// bytes. It is only an argument, and like a span it does not own the list.
class Buffers {
 public:
  Buffers() = default;
  // NOLINTBEGIN(google-explicit-constructor, bugprone-forwarding-reference-overload)
  template <std::convertible_to<LocalBuffer> One>
  Buffers(One&& one) : one_(std::forward<One>(one)) {}
  template <std::convertible_to<std::span<const LocalBuffer>> List>
  Buffers(List&& list) : list_(list) {}
  Buffers(std::initializer_list<LocalBuffer> list) : list_(list.begin(), list.size()) {}
  // NOLINTEND(google-explicit-constructor, bugprone-forwarding-reference-overload)

  std::span<const LocalBuffer> list() const { return list_.empty() ? std::span(&one_, 1) : list_; }

 private:
  LocalBuffer one_;
  std::span<const LocalBuffer> list_;
};

// The same for a request that is kept, in a WorkRequest. It copies a list.
class KeptBuffers {
 public:
  KeptBuffers() = default;
  // NOLINTBEGIN(google-explicit-constructor, bugprone-forwarding-reference-overload)
  template <std::convertible_to<LocalBuffer> One>
  KeptBuffers(One&& one) : borrowed_(std::forward<One>(one)) {}
  template <std::convertible_to<std::span<const LocalBuffer>> List>
  KeptBuffers(List&& list) : KeptBuffers(Buffers(std::forward<List>(list))) {}
  KeptBuffers(std::initializer_list<LocalBuffer> list) : copy_(list) {}
  KeptBuffers(const Buffers& buffers) : copy_(buffers.list().begin(), buffers.list().end()) {}
  // NOLINTEND(google-explicit-constructor, bugprone-forwarding-reference-overload)

  // Spares the copy. The list must then last until the request has been posted.
  static KeptBuffers Borrow(const Buffers& buffers) {
    KeptBuffers kept;
    kept.borrowed_ = buffers;
    return kept;
  }

  std::span<const LocalBuffer> list() const { return copy_.empty() ? borrowed_.list() : copy_; }

 private:
  Buffers borrowed_;
  std::vector<LocalBuffer> copy_;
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
