#include "bench/perf/pattern.h"

#include <endian.h>

#include <algorithm>
#include <cstring>

namespace metaroce::bench {
namespace {

// Each step is odd, so that the first byte of a word changes with it. Words are little-endian and
// a constant apart, which a compiler turns into vector additions.
constexpr uint64_t kWordStep = 0x9e3779b97f4a7c15;
constexpr uint64_t kMessageStep = 0xd6e8feb86659fd93;
constexpr uint64_t kStreamStep = 0xa0761d6478bd642f;

constexpr size_t kWord = sizeof(uint64_t);
// Whole blocks are compared without a branch, and only a bad one is searched.
constexpr size_t kBlock = 4096;

}  // namespace

Pattern::Pattern(uint64_t stream, uint64_t message)
    : first_word_((stream + 1) * kStreamStep + message * kMessageStep) {}

Pattern Pattern::From(size_t offset) const {
  Pattern rest = *this;
  rest.first_word_ = WordAt(offset);
  return rest;
}

void Pattern::Fill(std::span<std::byte> bytes) const {
  const size_t words = bytes.size() / kWord;
  uint64_t word = first_word_;
  for (size_t i = 0; i < words; ++i, word += kWordStep) {
    const uint64_t stored = htole64(word);
    std::memcpy(bytes.data() + i * kWord, &stored, kWord);
  }
  for (size_t offset = words * kWord; offset < bytes.size(); ++offset) {
    bytes[offset] = ByteAt(offset);
  }
}

std::optional<Mismatch> Pattern::FirstMismatch(std::span<const std::byte> bytes) const {
  const size_t whole = bytes.size() / kWord * kWord;
  size_t offset = 0;
  while (offset < whole) {
    const size_t end = std::min(offset + kBlock, whole);
    if (!WordsMatch(bytes, offset, end)) break;
    offset = end;
  }
  for (; offset < bytes.size(); ++offset) {
    if (bytes[offset] != ByteAt(offset)) return Mismatch{offset, ByteAt(offset), bytes[offset]};
  }
  return std::nullopt;
}

uint64_t Pattern::WordAt(size_t offset) const { return first_word_ + offset / kWord * kWordStep; }

std::byte Pattern::ByteAt(size_t offset) const {
  return static_cast<std::byte>(WordAt(offset) >> (offset % kWord * 8));
}

bool Pattern::WordsMatch(std::span<const std::byte> bytes, size_t begin, size_t end) const {
  uint64_t word = WordAt(begin);
  uint64_t difference = 0;
  for (size_t i = begin / kWord; i < end / kWord; ++i, word += kWordStep) {
    uint64_t stored = 0;
    std::memcpy(&stored, bytes.data() + i * kWord, kWord);
    difference |= le64toh(stored) ^ word;
  }
  return difference == 0;
}

}  // namespace metaroce::bench
