#ifndef METAROCE_MEMORY_REGION_H_
#define METAROCE_MEMORY_REGION_H_

#include <cstddef>
#include <utility>

#include "metaroce/buffer.h"
#include "metaroce/handle.h"

namespace metaroce {

// Memory that requests may use. Once the region is destroyed the library never touches that memory
// again, and a request that still needed it fails.
class MemoryRegion {
 public:
  // The whole region as a request's local buffer.
  LocalBuffer local() const { return buffer_; }
  operator LocalBuffer() const& { return buffer_; }  // NOLINT(google-explicit-constructor)
  operator LocalBuffer() const&& = delete;  // The region would be gone before the request ran.
  LocalBuffer Slice(size_t offset, size_t length) const { return buffer_.Slice(offset, length); }

  // The whole region as a peer names it.
  RemoteBuffer remote() const { return {remote_address_, buffer_.size, buffer_.key}; }

  // Whether a window is bound to any of it.
  bool has_windows() const;

 private:
  friend class ProtectionDomain;

  MemoryRegion(internal::Handle<internal::RegionState> state, LocalBuffer buffer,
               uint64_t remote_address)
      : state_(std::move(state)), buffer_(buffer), remote_address_(remote_address) {}

  internal::Handle<internal::RegionState> state_;
  LocalBuffer buffer_;
  uint64_t remote_address_;
};

}  // namespace metaroce

#endif  // METAROCE_MEMORY_REGION_H_
