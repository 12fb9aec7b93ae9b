// The text forms of a wiring table (§7.5.4).

#include <algorithm>
#include <bit>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/text/text.h"
#include "lib/config/kinds.h"

namespace metaroce::kinds {
namespace {

struct PortRange {
  size_t first = 0;
  size_t last = 0;

  uint16_t bits() const { return (2U << last) - (1U << first); }
};

// "3" or "0-3".
std::optional<PortRange> ParseRange(absl::string_view text) {
  const size_t dash = text.find('-');
  const absl::string_view last = dash == absl::string_view::npos ? text : text.substr(dash + 1);
  PortRange range;
  if (!absl::SimpleAtoi(text.substr(0, dash), &range.first) ||
      !absl::SimpleAtoi(last, &range.last) || range.first > range.last ||
      range.last >= kMaxPlanes) {
    return std::nullopt;
  }
  return range;
}

std::string FormatRange(PortRange range) {
  return range.first == range.last ? absl::StrCat(range.first)
                                   : absl::StrCat(range.first, "-", range.last);
}

// Table 7.1 has groups of 1, Table 7.3 of 2, and Table 7.2 a single one.
Wiring GroupsOf(size_t size) {
  Wiring wiring = {};
  for (size_t port = 0; port < kMaxPlanes; ++port) {
    const size_t first = port - port % size;
    wiring[port] = PortRange{first, std::min(first + size, kMaxPlanes) - 1}.bits();
  }
  return wiring;
}

absl::StatusOr<Wiring> ParsePairs(absl::string_view text) {
  Wiring wiring = {};
  for (const absl::string_view pair : SplitList(text)) {
    const size_t colon = pair.find(':');
    const std::optional<PortRange> ours = ParseRange(pair.substr(0, colon));
    const std::optional<PortRange> theirs =
        colon == absl::string_view::npos ? std::nullopt : ParseRange(pair.substr(colon + 1));
    if (!ours || !theirs) {
      return absl::InvalidArgumentError(absl::StrCat(Quote(pair), " is no pair of ports"));
    }
    for (size_t port = ours->first; port <= ours->last; ++port) wiring[port] |= theirs->bits();
  }
  return wiring;
}

// Neighbouring ports that reach the same ones share their pairs.
std::string FormatPairs(const Wiring& wiring) {
  std::vector<std::string> pairs;
  for (PortRange ours; ours.first < kMaxPlanes; ours.first = ++ours.last) {
    uint16_t reached = wiring[ours.first];
    while (ours.last + 1 < kMaxPlanes && wiring[ours.last + 1] == reached) ++ours.last;
    while (reached != 0) {
      const size_t first = std::countr_zero(reached);
      const PortRange theirs = {first, first + std::countr_one(uint32_t{reached} >> first) - 1};
      pairs.push_back(absl::StrCat(FormatRange(ours), ":", FormatRange(theirs)));
      reached &= ~theirs.bits();
    }
  }
  return JoinList(pairs);
}

}  // namespace

absl::StatusOr<Wiring> WiringTable::Parse(absl::string_view text) {
  const std::string name = absl::StrReplaceAll(CanonicalName(text), {{" ", "_"}});
  if (name == "planar") return kPlanarWiring;
  if (name == "full") return GroupsOf(kMaxPlanes);
  absl::string_view count = name;
  if (!absl::ConsumePrefix(&count, "groups_of_")) return ParsePairs(text);
  size_t size = 0;
  if (absl::SimpleAtoi(count, &size) && size >= 1 && size <= kMaxPlanes) return GroupsOf(size);
  return absl::InvalidArgumentError(absl::StrCat("a group has 1 to ", kMaxPlanes, " ports"));
}

bool WiringTable::Allows(const Value& value) { return value != Wiring(); }

std::string WiringTable::Format(const Value& value) {
  const size_t size = std::popcount(value[0]);
  if (size == 0 || value != GroupsOf(size)) return FormatPairs(value);
  if (size == 1) return "planar";
  return size == kMaxPlanes ? "full" : absl::StrCat("groups-of-", size);
}

std::string WiringTable::Accepts() {
  return absl::StrCat("planar, full, groups-of-N, or ours:theirs pairs of ports (0 to ",
                      kMaxPlanes - 1, ") between commas, such as 0:1,1:0,2-3:2-3");
}

}  // namespace metaroce::kinds
