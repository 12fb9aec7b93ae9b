#include "base/net/key_ids.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace metaroce {

void PutKeyIds(std::span<const uint32_t> ids, BigEndianWriter& out) {
  for (size_t i = 0; i < kMaxKeys; ++i) out.Put<uint32_t>(i < ids.size() ? ids[i] : 0);
}

std::vector<uint32_t> GetKeyIds(BigEndianReader& in) {
  std::vector<uint32_t> ids(kMaxKeys);
  for (uint32_t& id : ids) id = in.Get<uint32_t>();
  std::erase(ids, 0);
  return ids;
}

std::string DescribeKeyIds(std::span<const uint32_t> ids) {
  if (ids.empty()) return "no key";
  std::string text = ids.size() == 1 ? "key" : "keys";
  for (size_t i = 0; i < ids.size(); ++i) {
    absl::StrAppendFormat(&text, "%s%08x", i == 0 ? " " : " and ", ids[i]);
  }
  return text;
}

std::string DescribeRefusals(std::string_view source, std::string_view what,
                             std::span<const uint32_t> ours) {
  return absl::StrCat("refusing packets from ", std::string(source), " that are ",
                      std::string(what), "; this end has ", DescribeKeyIds(ours), "; ",
                      kShareTheKey);
}

absl::Status MatchKeyIds(std::string_view peer, std::span<const uint32_t> theirs,
                         std::span<const uint32_t> ours) {
  if ((theirs.empty() && ours.empty()) ||
      std::ranges::find_first_of(theirs, ours) != theirs.end()) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(absl::StrCat(std::string(peer), " has ",
                                                  DescribeKeyIds(theirs), ", and this end has ",
                                                  DescribeKeyIds(ours), "; ", kShareTheKey));
}

}  // namespace metaroce
