#ifndef METAROCE_TESTS_SUPPORT_HEX_H_
#define METAROCE_TESTS_SUPPORT_HEX_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"

namespace metaroce::test {

// Spaces among the digits mean nothing.
inline std::string HexString(const std::string& digits) {
  // No HexStringToBytes() of abseil is both in its old releases and not deprecated in the new.
  const std::string pairs = absl::StrReplaceAll(digits, {{" ", ""}});
  std::string bytes;
  for (size_t i = 0; i < pairs.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(pairs.substr(i, 2), nullptr, 16));
  }
  return bytes;
}

inline std::vector<std::byte> Hex(const std::string& digits) {
  const std::string text = HexString(digits);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_HEX_H_
