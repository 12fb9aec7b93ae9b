#include "tools/validate/options.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace metaroce::validate {
namespace {

constexpr const char* kLinkTest = "p2p";

std::string TestList(const Sweeps& sweeps) {
  std::vector<std::string> names;
  if (sweeps.links) names.emplace_back(kLinkTest);
  for (const Collective collective : sweeps.collectives) names.emplace_back(Name(collective));
  return absl::StrJoin(names, ",");
}

}  // namespace

const char* Name(Collective collective) {
  constexpr std::array kNames = {"all_reduce", "all_gather", "reduce_scatter", "broadcast",
                                 "all_to_all"};
  return kNames[static_cast<size_t>(collective)];
}

std::vector<uint64_t> Sweeps::Sizes(uint64_t cap) const {
  const uint64_t last = std::min(max_bytes, cap);
  std::vector<uint64_t> sizes;
  for (uint64_t size = min_bytes; size < last; size *= factor) sizes.push_back(size);
  sizes.push_back(last);
  return sizes;
}

absl::Status ChooseTests(const std::string& list, Sweeps& sweeps) {
  std::vector<std::string> names = absl::StrSplit(list, ',');
  sweeps.links = std::erase(names, kLinkTest) > 0;
  sweeps.collectives.clear();
  for (const Collective collective : kCollectives) {
    if (std::erase(names, Name(collective)) > 0) sweeps.collectives.push_back(collective);
  }
  if (names.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("--tests takes some of ", TestList({}), ", not \"", names.front(), "\""));
}

std::string SharedFlags(const Options& options) {
  const Sweeps& sweeps = options.sweeps;
  const Thresholds& least = options.thresholds;
  return absl::StrCat(
      "--ranks ", options.meeting.size, " -t ", TestList(sweeps), " -b ", sweeps.min_bytes, " -e ",
      sweeps.max_bytes, " -f ", sweeps.factor, " -n ", sweeps.iterations, " -D ",
      std::chrono::duration<double>(sweeps.duration).count(), sweeps.tcp ? " --tcp" : "",
      " --min-share ", least.share, " --min-plane ", least.plane_gbps, " --min-link ",
      least.link_gbps, " --min-busbw ", least.bus_gbytes_per_s, " --max-loss ", least.loss);
}

}  // namespace metaroce::validate
