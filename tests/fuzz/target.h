// What a fuzz target is made of: the entry point, a way to read choices, and a way to fail.

#ifndef METAROCE_TESTS_FUZZ_TARGET_H_
#define METAROCE_TESTS_FUZZ_TARGET_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <span>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

// libFuzzer keeps the input of a run that aborts.
#define FUZZ_CHECK(condition) \
  ((condition) ? void() : ::metaroce::fuzz::Fail(__FILE__, __LINE__, #condition))

namespace metaroce::fuzz {

[[noreturn]] inline void Fail(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
  std::abort();
}

// Turns the fuzzer's bytes into choices. Past the end they are zeros, and zero is always the
// plainest choice. Never make two choices in one call's arguments, whose order is the compiler's.
class Input {
 public:
  explicit Input(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }

  std::span<const std::byte> Bytes(size_t most) {
    const std::span<const uint8_t> taken = bytes_.first(std::min(most, bytes_.size()));
    bytes_ = bytes_.subspan(taken.size());
    return std::as_bytes(taken);
  }

  template <typename Integer>
  Integer Any() {
    uint64_t value = 0;
    for (const std::byte byte : Bytes(sizeof(Integer)))
      value = value << 8 | static_cast<uint8_t>(byte);
    return static_cast<Integer>(value);
  }

  // `bound` is 1 to 65536.
  uint32_t Below(size_t bound) { return (bound <= 256 ? Any<uint8_t>() : Any<uint16_t>()) % bound; }
  bool OneIn(size_t count) { return Below(count) == count - 1; }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  // A step to either side that is small, or as large as one of the protocol's windows, or anything.
  template <typename Integer>
  Integer Near(Integer value) {
    if (OneIn(8)) return Any<Integer>();
    const auto step =
        Pick<uint64_t>({1, 1, 1, 2, 3, 4, 8, 255, 256, 257, 4095, 4096, 32767, 32768});
    return static_cast<Integer>(OneIn(2) ? value - step : value + step);
  }

  template <typename Sequence>
  void Nudge(Sequence& number) {
    number = Sequence(Near(number.value()));
  }

 private:
  std::span<const uint8_t> bytes_;
};

}  // namespace metaroce::fuzz

#endif  // METAROCE_TESTS_FUZZ_TARGET_H_
