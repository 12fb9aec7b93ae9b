#include "tests/simulation/memory.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_format.h"

namespace metaroce::simulation {
namespace {

constexpr size_t kGuardBytes = 16;
// A prime, so that a packet at the wrong offset of a long message shows.
constexpr size_t kNoisePeriod = 1'000'003;

// Message contents use byte values below the first of these, and retired blocks values above it.
constexpr std::byte kBlank{0xc0};
constexpr int kScribbles = 0xff - static_cast<int>(kBlank);

constexpr Access kEveryAccess = Access::kLocalWrite | Access::kRemoteWrite | Access::kRemoteRead |
                                Access::kRemoteAtomic | Access::kRemoteInvalidate;

std::vector<std::byte> MakeNoise() {
  std::vector<std::byte> noise(kNoisePeriod + kLongestMessage);
  Random random(1);
  for (std::byte& byte : std::span(noise).first(kNoisePeriod)) {
    byte = static_cast<std::byte>(random.Below(static_cast<int>(kBlank)));
  }
  for (size_t at = kNoisePeriod; at < noise.size(); at += kNoisePeriod) {
    std::memcpy(&noise[at], noise.data(), std::min(kNoisePeriod, noise.size() - at));
  }
  return noise;
}

}  // namespace

Bytes DrawContents(Dice& dice, size_t size) {
  static const auto* const kNoise = new std::vector<std::byte>(MakeNoise());
  return Bytes(*kNoise).subspan(dice.Below(kNoisePeriod), size);
}

Block::Block(ProtectionDomain& domain, size_t size, size_t pieces, Dice& dice)
    : size_(size),
      storage_(size + (pieces + 1) * kGuardBytes, kBlank),
      region_(domain.Register(storage_, kEveryAccess).value()),
      remote_(region_->remote().Slice(kGuardBytes, size)),
      scribble_(static_cast<std::byte>(0xff - dice.Below(kScribbles))) {
  for (size_t end = storage_.size(); pieces > 0; --pieces) {
    const size_t length = pieces == 1 ? size : dice.Spread(0, size);
    end -= kGuardBytes + length;
    pieces_.push_back(region_->Slice(end, length));
    size -= length;
  }
}

uint64_t Block::word() const {
  uint64_t value = 0;
  std::memcpy(&value, pieces_[0].data, sizeof(value));
  return value;
}

// Calls visit(memory, offset) for the pieces of the first `length` bytes.
template <typename Visit>
void Block::ForEachPiece(size_t length, Visit visit) const {
  size_t offset = 0;
  for (const LocalBuffer& piece : pieces_) {
    const size_t size = std::min(piece.size, length - offset);
    if (size > 0) visit(std::span(piece.data, size), offset);
    offset += size;
  }
}

void Block::Fill(Bytes bytes) {
  ForEachPiece(bytes.size(), [&](std::span<std::byte> piece, size_t offset) {
    std::memcpy(piece.data(), &bytes[offset], piece.size());
  });
}

bool Block::StartsWith(Bytes bytes) const {
  bool same = bytes.size() <= size_;
  ForEachPiece(bytes.size(), [&](Bytes piece, size_t offset) {
    same = same && std::memcmp(piece.data(), &bytes[offset], piece.size()) == 0;
  });
  return same;
}

bool Block::HoldsNothingBut(Bytes bytes) const {
  return std::equal(bytes.begin(), bytes.end(), pieces_[0].data,
                    [](std::byte sent, std::byte held) { return held == sent || held == kBlank; });
}

bool Block::IsWrittenAt(size_t offset) const {
  for (const LocalBuffer& piece : pieces_) {
    if (offset < piece.size) return !retired_ && piece.data[offset] != kBlank;
    offset -= piece.size;
  }
  return false;
}

bool Block::IsAll(std::byte value) const {
  return storage_[0] == value && std::memcmp(&storage_[0], &storage_[1], storage_.size() - 1) == 0;
}

void Graveyard::Retire(const BlockPtr& block, size_t written) {
  if (block == nullptr || std::exchange(block->retired_, true)) return;
  block->ForEachPiece(written, [](std::span<std::byte> piece, size_t /*offset*/) {
    std::memset(piece.data(), static_cast<int>(kBlank), piece.size());
  });
  if (!block->IsAll(kBlank)) {
    journal_.Fail(absl::StrFormat("a buffer of %d bytes was written outside its first %d",
                                  block->size(), written));
  }
  std::memset(block->storage_.data(), static_cast<int>(block->scribble_), block->storage_.size());
  blocks_.push_back(block);
  if (blocks_.size() > kCapacity) ReleaseOldest();
}

void Graveyard::ReleaseOldest() {
  const Block& block = *blocks_.front();
  if (!block.IsAll(block.scribble_)) {
    journal_.Fail(
        absl::StrFormat("a buffer of %d bytes was written after its completion", block.size()));
  }
  blocks_.pop_front();
}

void Graveyard::Clear() {
  while (!blocks_.empty()) ReleaseOldest();
}

}  // namespace metaroce::simulation
