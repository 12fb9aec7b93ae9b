// Cursors over bytes in network order. The caller has checked that the bytes are there.

#ifndef METAROCE_BASE_BIG_ENDIAN_H_
#define METAROCE_BASE_BIG_ENDIAN_H_

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace metaroce {

template <std::unsigned_integral T>
constexpr T SwapIfLittleEndian(T value) {
  if constexpr (std::endian::native == std::endian::big || sizeof(T) == 1) {
    return value;
  } else if constexpr (sizeof(T) == 2) {
    return __builtin_bswap16(value);
  } else if constexpr (sizeof(T) == 4) {
    return __builtin_bswap32(value);
  } else {
    return __builtin_bswap64(value);
  }
}

class BigEndianWriter {
 public:
  explicit BigEndianWriter(std::byte* out) : out_(out) {}

  // The width is always spelled out: Put<uint16_t>(x).
  template <std::unsigned_integral T>
  void Put(std::type_identity_t<T> value) {
    value = SwapIfLittleEndian(value);
    std::memcpy(out_, &value, sizeof(T));
    out_ += sizeof(T);
  }

  void PutBytes(std::span<const uint8_t> bytes) {
    if (!bytes.empty()) std::memcpy(out_, bytes.data(), bytes.size());
    out_ += bytes.size();
  }

  std::byte* position() const { return out_; }

 private:
  std::byte* out_;
};

class BigEndianReader {
 public:
  explicit BigEndianReader(const std::byte* in) : in_(in) {}

  template <std::unsigned_integral T>
  T Get() {
    T value = 0;
    std::memcpy(&value, in_, sizeof(T));
    in_ += sizeof(T);
    return SwapIfLittleEndian(value);
  }

  void GetBytes(std::span<uint8_t> bytes) {
    if (!bytes.empty()) std::memcpy(bytes.data(), in_, bytes.size());
    in_ += bytes.size();
  }

  void Skip(size_t bytes) { in_ += bytes; }
  const std::byte* position() const { return in_; }

 private:
  const std::byte* in_;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_BIG_ENDIAN_H_
