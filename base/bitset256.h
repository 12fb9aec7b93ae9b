#ifndef METAROCE_BASE_BITSET256_H_
#define METAROCE_BASE_BITSET256_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace metaroce {

// A set of the numbers 0 to 255: the FSNs of a selective ack, or a QP's flows or tags. Unlike
// std::bitset it can be searched.
class Bitset256 {
 public:
  static constexpr size_t kSize = 256;

  // The numbers below `count`.
  static constexpr Bitset256 Below(size_t count) {
    Bitset256 set;
    for (size_t i = 0; i * 64 < count; ++i) {
      set.words_[i] = count >= (i + 1) * 64 ? ~uint64_t{0} : (uint64_t{1} << (count % 64)) - 1;
    }
    return set;
  }

  bool Test(size_t bit) const { return ((words_[bit / 64] >> (bit % 64)) & 1) != 0; }
  void Set(size_t bit) { words_[bit / 64] |= uint64_t{1} << (bit % 64); }
  void Reset(size_t bit) { words_[bit / 64] &= ~(uint64_t{1} << (bit % 64)); }
  void Assign(size_t bit, bool value) { value ? Set(bit) : Reset(bit); }
  bool any() const { return (words_[0] | words_[1] | words_[2] | words_[3]) != 0; }

  // Each returns kSize if there is none.
  size_t FirstFrom(size_t from) const { return Search(from, 0); }
  size_t FirstMissing() const { return Search(0, ~uint64_t{0}); }
  size_t FirstFromWrapping(size_t from) const {
    const size_t found = FirstFrom(from);
    return found < kSize ? found : FirstFrom(0);
  }

  // Visits the members in order. `visit` may remove any of them.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (size_t bit = FirstFrom(0); bit < kSize; bit = FirstFrom(bit + 1)) visit(bit);
  }

  // Subtracts `count` from each member, dropping those that fall below 0.
  void ShiftDown(size_t count) {
    const size_t words = count / 64;
    const size_t bits = count % 64;
    for (size_t i = 0; i < kWords; ++i) {
      const uint64_t low = i + words < kWords ? words_[i + words] : 0;
      const uint64_t high = i + words + 1 < kWords ? words_[i + words + 1] : 0;
      words_[i] = bits == 0 ? low : (low >> bits) | (high << (64 - bits));
    }
  }

  // The members 32 × index and up, lowest in bit 0.
  uint32_t Word32(size_t index) const {
    return static_cast<uint32_t>(words_[index / 2] >> (index % 2 * 32));
  }
  void AddWord32(size_t index, uint32_t word) {
    words_[index / 2] |= uint64_t{word} << (index % 2 * 32);
  }

  friend Bitset256 operator&(Bitset256 a, const Bitset256& b) {
    for (size_t i = 0; i < kWords; ++i) a.words_[i] &= b.words_[i];
    return a;
  }
  friend Bitset256 operator|(Bitset256 a, const Bitset256& b) {
    for (size_t i = 0; i < kWords; ++i) a.words_[i] |= b.words_[i];
    return a;
  }
  friend Bitset256 operator~(Bitset256 a) {
    for (uint64_t& word : a.words_) word = ~word;
    return a;
  }
  friend bool operator==(const Bitset256&, const Bitset256&) = default;

 private:
  static constexpr size_t kWords = 4;

  size_t Search(size_t from, uint64_t invert) const {
    uint64_t mask = ~uint64_t{0} << (from % 64);
    for (size_t i = from / 64; i < kWords; ++i, mask = ~uint64_t{0}) {
      const uint64_t word = (words_[i] ^ invert) & mask;
      if (word != 0) return i * 64 + std::countr_zero(word);
    }
    return kSize;
  }

  std::array<uint64_t, kWords> words_ = {};
};

}  // namespace metaroce

#endif  // METAROCE_BASE_BITSET256_H_
