// How much more memory this process can have. Linux grants more than that, and later kills.

#ifndef METAROCE_BASE_PROCESS_MEMORY_H_
#define METAROCE_BASE_PROCESS_MEMORY_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace metaroce {

struct MemoryLimit {
  uint64_t left = UINT64_MAX;  // In bytes.
  const char* name = "";       // To follow "within".
};

struct MemoryRoom {
  // What may be written to: the tighter of the host's memory and the limits of our cgroups.
  MemoryLimit resident = {};
  // What may be mapped, used or not.
  MemoryLimit mapped = {};

  const MemoryLimit& tightest() const { return mapped.left < resident.left ? mapped : resident; }
};

// It reads a dozen files, under `root`.
MemoryRoom ReadMemoryRoom(const std::string& root = "");
// With what the allocator has kept of freed memory, which small objects can use again.
MemoryRoom RoomWithSpareHeap();

// Unless it fits: "WHAT needs about 30 GiB of memory, but this process has only ...; REMEDY".
absl::Status CheckMemory(const MemoryLimit& limit, uint64_t bytes, absl::string_view what,
                         absl::string_view remedy);

// For `processes` on this host, like this one, that each allocate and fill `bytes`.
absl::Status CheckBuffersFit(uint64_t bytes, uint32_t processes, absl::string_view what,
                             absl::string_view remedy);

}  // namespace metaroce

#endif  // METAROCE_BASE_PROCESS_MEMORY_H_
