// Memory that reveals a stray write. Every buffer is a block of its own, with guard bytes around
// each of its pieces. Once the library may no longer access a block, it is overwritten with a known
// pattern. It stays registered for a good while, so that a late write succeeds and is detected.

#ifndef METAROCE_TESTS_SIMULATION_MEMORY_H_
#define METAROCE_TESTS_SIMULATION_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "metaroce/metaroce.h"
#include "tests/simulation/dice.h"
#include "tests/simulation/journal.h"

namespace metaroce::simulation {

using Bytes = std::span<const std::byte>;

inline constexpr size_t kLongestMessage = 18 << 20;

// Contents for a message, of up to kLongestMessage bytes. No byte is like those of a blank or
// scribbled block.
Bytes DrawContents(Dice& dice, size_t size);

// Offsets and sizes count the bytes of its pieces, in order.
class Block {
 public:
  // With `pieces` above 1, they lie in memory in reverse. A lone piece is aligned to 8 bytes.
  Block(ProtectionDomain& domain, size_t size, size_t pieces, Dice& dice);

  size_t size() const { return size_; }
  std::span<const LocalBuffer> pieces() const { return {pieces_.data(), pieces_.size()}; }
  // Of a lone piece.
  RemoteBuffer remote() const { return remote_; }
  uint64_t word() const;

  bool retired() const { return retired_; }

  void DestroyRegion() { region_.reset(); }
  void Fill(Bytes bytes);
  bool StartsWith(Bytes bytes) const;
  // Whether each byte is still blank, or else is that of `bytes`. For a lone piece.
  bool HoldsNothingBut(Bytes bytes) const;
  bool IsWrittenAt(size_t offset) const;

 private:
  friend class Graveyard;

  template <typename Visit>
  void ForEachPiece(size_t length, Visit visit) const;
  bool IsAll(std::byte value) const;

  size_t size_;
  std::vector<std::byte> storage_;
  std::optional<MemoryRegion> region_;
  absl::InlinedVector<LocalBuffer, 1> pieces_;
  RemoteBuffer remote_;
  std::byte scribble_;
  bool retired_ = false;
};

using BlockPtr = std::shared_ptr<Block>;

class Graveyard {
 public:
  explicit Graveyard(Journal& journal) : journal_(journal) {}

  // Checks that nothing was written beyond the first `written` bytes, and scribbles over the block.
  // It does nothing to a block that is null or already retired.
  void Retire(const BlockPtr& block, size_t written);
  // Checks and lets go of all the blocks.
  void Clear();

 private:
  static constexpr size_t kCapacity = 1024;

  void ReleaseOldest();

  Journal& journal_;
  std::deque<BlockPtr> blocks_;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_MEMORY_H_
