#ifndef METAROCE_MEMORY_WINDOW_H_
#define METAROCE_MEMORY_WINDOW_H_

#include <cstdint>
#include <utility>

#include "metaroce/buffer.h"
#include "metaroce/handle.h"

namespace metaroce {

// As in verbs.
enum class WindowType : uint8_t {
  // Serves every queue pair of its domain. A bind replaces the last, and an empty one only ends it.
  kType1 = 1,
  // Serves the queue pair that bound it, until an invalidation. Only then can it be bound again.
  kType2 = 2,
};

// What Tag::Bind() lets peers do through a window.
struct Binding {
  // The window's key from now on. Only its lowest 8 bits may differ from MemoryWindow::key().
  uint32_t key = 0;
  // Their region needs Access::kBindWindows, and kLocalWrite if peers may change them.
  LocalBuffer bytes = {};
  // What peers call the first byte. For atomics, it must equal the pointer modulo 8.
  uint64_t remote_address = 0;
  // Any of remote write, read and atomic, whichever of them the region has.
  Access access = Access::kLocalRead;
};

// A remote key of its own for part of a region, which a request can give and take back. Destroying
// the window, or that region, ends the access too.
class MemoryWindow {
 public:
  // Its first key, which allows nothing.
  uint32_t key() const { return key_; }

 private:
  friend class ProtectionDomain;

  MemoryWindow(internal::Handle<internal::WindowState> state, uint32_t key)
      : state_(std::move(state)), key_(key) {}

  internal::Handle<internal::WindowState> state_;
  uint32_t key_;
};

}  // namespace metaroce

#endif  // METAROCE_MEMORY_WINDOW_H_
