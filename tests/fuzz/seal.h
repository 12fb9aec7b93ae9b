#ifndef METAROCE_TESTS_FUZZ_SEAL_H_
#define METAROCE_TESTS_FUZZ_SEAL_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "transport/wire/codec.h"

namespace metaroce::fuzz {

// Appends the right mCRC, which a fuzzer would never find.
inline std::vector<std::byte> Sealed(std::vector<std::byte> bytes) {
  const uint32_t mcrc = wire::Mcrc(bytes);
  for (int shift = 0; shift < 32; shift += 8)
    bytes.push_back(static_cast<std::byte>(mcrc >> shift));
  return bytes;
}

}  // namespace metaroce::fuzz

#endif  // METAROCE_TESTS_FUZZ_SEAL_H_
