// The ids of an end's PSP keys, by which two ends see at once whether they have one in common.

#ifndef METAROCE_BASE_NET_KEY_IDS_H_
#define METAROCE_BASE_NET_KEY_IDS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/big_endian.h"

namespace metaroce {

inline constexpr size_t kMaxKeys = 2;
inline constexpr size_t kKeyIdsBytes = kMaxKeys * sizeof(uint32_t);
inline constexpr const char* kShareTheKey =
    "set psp_key_file at both ends, to copies of one key file";

// On the wire, zeros follow if there are fewer than kMaxKeys.
void PutKeyIds(std::span<const uint32_t> ids, BigEndianWriter& out);
std::vector<uint32_t> GetKeyIds(BigEndianReader& in);

// "no key", "key 1a2b3c4d", or "keys 1a2b3c4d and 5e6f7a8b".
std::string DescribeKeyIds(std::span<const uint32_t> ids);

// For a warning. `what` completes "that are".
std::string DescribeRefusals(std::string_view source, std::string_view what,
                             std::span<const uint32_t> ours);

// Fails with PermissionDenied unless the two ends have a key in common, or neither has any.
absl::Status MatchKeyIds(std::string_view peer, std::span<const uint32_t> theirs,
                         std::span<const uint32_t> ours);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_KEY_IDS_H_
