#include "reductions.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <type_traits>

namespace metaroce::torch_backend {
namespace {

constexpr uint32_t kFloatInfinity = 0x7f800000;

// Without a branch, which would keep the loops from being vectorised.
uint32_t Choose(bool condition, uint32_t if_true, uint32_t if_false) {
  const uint32_t mask = -static_cast<uint32_t>(condition);
  return (if_true & mask) | (if_false & ~mask);
}

// Rounds to nearest, and a tie to even.
uint32_t DropBits(uint32_t value, int bits) {
  return (value + (1U << (bits - 1)) - 1 + ((value >> bits) & 1)) >> bits;
}

// The formats say how an element is stored, and what is computed with. As in PyTorch, those of 16
// bits compute in float and round after each step.
template <typename T>
struct Plain {
  using Stored = T;
  static T Load(T value) { return value; }
  static T Store(T value) { return value; }
};

struct BFloat16 {
  using Stored = uint16_t;
  static float Load(uint16_t value) { return std::bit_cast<float>(uint32_t{value} << 16); }
  static uint16_t Store(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    return Choose((bits & 0x7fffffff) > kFloatInfinity, 0x7fc0, DropBits(bits, 16));
  }
};

struct Float16 {
  using Stored = uint16_t;
  static constexpr int kFewerBits = 13;  // In the fraction, than a float has.
  static constexpr uint32_t kBiasDifference = (127 - 15) << 23;
  static constexpr uint32_t kLeastNormal = 0x0400;
  static constexpr uint32_t kInfinity = 0x7c00;

  static float Load(uint16_t value) {
    const uint32_t size = value & 0x7fffU;
    const uint32_t normal = (size << kFewerBits) + kBiasDifference;
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<int32_t>(size) * 0x1p-24F);
    return std::bit_cast<float>((value & 0x8000U) << 16 |
                                Choose(size >= kInfinity, kFloatInfinity, 0) |
                                Choose(size < kLeastNormal, subnormal, normal));
  }

  static uint16_t Store(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t size = bits & 0x7fffffff;
    const uint32_t normal = std::min(DropBits(size - kBiasDifference, kFewerBits), kInfinity);
    // The last place of 0.5 is worth 2^-24, as a subnormal's is, so the addition does the rounding.
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    const bool small = size < (kLeastNormal << kFewerBits) + kBiasDifference;
    return (bits >> 16 & 0x8000) | Choose(size > kFloatInfinity, 0x0200, 0) |
           Choose(small, subnormal, normal);
  }
};

// Integers wrap, which signed arithmetic does not promise.
template <typename Operation>
struct Wrapping {
  template <typename T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      using Unsigned = std::common_type_t<unsigned, std::make_unsigned_t<T>>;
      return static_cast<T>(Operation()(static_cast<Unsigned>(a), static_cast<Unsigned>(b)));
    } else {
      return Operation()(a, b);
    }
  }
};

struct Min {
  auto operator()(auto a, auto b) const { return std::min(a, b); }
};

struct Max {
  auto operator()(auto a, auto b) const { return std::max(a, b); }
};

template <typename Format, typename Operation>
void Combine(void* out, const void* a, const void* b, size_t count) {
  using Stored = typename Format::Stored;
  for (size_t i = 0; i < count; ++i) {
    static_cast<Stored*>(out)[i] =
        Format::Store(Operation()(Format::Load(static_cast<const Stored*>(a)[i]),
                                  Format::Load(static_cast<const Stored*>(b)[i])));
  }
}

template <typename Format, typename Operation>
constexpr Reduction kReduction = {Combine<Format, Operation>, sizeof(typename Format::Stored)};

template <typename Format>
const Reduction* OfNumbers(std::string_view operation) {
  if (operation == "SUM") return &kReduction<Format, Wrapping<std::plus<>>>;
  if (operation == "PRODUCT") return &kReduction<Format, Wrapping<std::multiplies<>>>;
  if (operation == "MIN") return &kReduction<Format, Min>;
  if (operation == "MAX") return &kReduction<Format, Max>;
  return nullptr;
}

template <typename T>
const Reduction* OfIntegers(std::string_view operation) {
  if (operation == "BAND") return &kReduction<Plain<T>, std::bit_and<>>;
  if (operation == "BOR") return &kReduction<Plain<T>, std::bit_or<>>;
  if (operation == "BXOR") return &kReduction<Plain<T>, std::bit_xor<>>;
  return OfNumbers<Plain<T>>(operation);
}

}  // namespace

const Reduction* FindReduction(std::string_view type, std::string_view operation) {
  if (type == "float32") return OfNumbers<Plain<float>>(operation);
  if (type == "float64") return OfNumbers<Plain<double>>(operation);
  if (type == "float16") return OfNumbers<Float16>(operation);
  if (type == "bfloat16") return OfNumbers<BFloat16>(operation);
  if (type == "int8") return OfIntegers<int8_t>(operation);
  if (type == "int16") return OfIntegers<int16_t>(operation);
  if (type == "int32") return OfIntegers<int32_t>(operation);
  if (type == "int64") return OfIntegers<int64_t>(operation);
  if (type == "uint8") return OfIntegers<uint8_t>(operation);
  // A bool must stay 0 or 1.
  if (type == "bool") return OfIntegers<uint8_t>(operation == "SUM" ? "BOR" : operation);
  return nullptr;
}

}  // namespace metaroce::torch_backend
