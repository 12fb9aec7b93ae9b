#ifndef METAROCE_TESTS_FUZZ_ARENA_H_
#define METAROCE_TESTS_FUZZ_ARENA_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "metaroce/metaroce.h"

namespace metaroce::fuzz {

// The engine's regions, one for each kind of permission, and the rule for which bytes may change:
// those that a peer may write, and those lent to a pending request.
class Arena {
 public:
  enum Kind : uint8_t { kOpen, kWritable, kReadable, kAtomic, kPrivate, kForeign, kKinds };

  static constexpr size_t kRegionBytes = 4096;

  // kForeign allows everything, but is of the other domain.
  Arena(ProtectionDomain& domain, ProtectionDomain& other_domain);
  // Checks once more, destroyed regions included.
  ~Arena();

  // Each goes on naming a region after it is destroyed.
  LocalBuffer local(Kind kind) const { return areas_[kind].local; }
  RemoteBuffer remote(Kind kind) const { return areas_[kind].remote; }

  // Destroys a region, or registers it anew if it is destroyed.
  void Toggle(Kind kind);

  // `change` is 1 as a request is posted, and -1 as it completes.
  void Lend(std::span<const LocalBuffer> buffers, int change);
  // Fails if a byte has changed, since the last call, that had no right to.
  void Check();

 private:
  struct Area {
    std::vector<std::byte> bytes;  // With guards at both ends.
    std::vector<std::byte> before;
    std::vector<uint16_t> loans;
    std::optional<MemoryRegion> region;
    LocalBuffer local;
    RemoteBuffer remote;
  };

  ProtectionDomain& domain_;
  ProtectionDomain& other_domain_;
  std::array<Area, kKinds> areas_;
};

}  // namespace metaroce::fuzz

#endif  // METAROCE_TESTS_FUZZ_ARENA_H_
