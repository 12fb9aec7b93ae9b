#include "lib/config/kinds.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <iterator>
#include <limits>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "metaroce/address.h"

namespace metaroce::kinds {
namespace {

constexpr Real kProbability = {0, 1};

struct FaultRate {
  absl::string_view name;
  double Faults::* member;
};

constexpr FaultRate kFaultRates[] = {{"loss", &Faults::loss},
                                     {"reorder", &Faults::reorder},
                                     {"duplicate", &Faults::duplicate},
                                     {"corrupt", &Faults::corrupt}};

// A refusal that the words of Accepts() explain well enough.
absl::Status Refused() { return absl::InvalidArgumentError(""); }

absl::Status Misspelt(absl::string_view word, std::span<const absl::string_view> choices) {
  return absl::InvalidArgumentError(Suggestion(word, choices));
}

absl::Status ApplyFault(const std::string& key, absl::string_view text, Faults& faults) {
  const auto bad_value = [&] {
    return absl::InvalidArgumentError(absl::StrCat(key, " is ", Quote(text)));
  };
  if (key == "seed") return absl::SimpleAtoi(text, &faults.seed) ? absl::OkStatus() : bad_value();
  if (key == "plane") {
    size_t plane = 0;
    if (!absl::SimpleAtoi(text, &plane) || plane >= kMaxPlanes) return bad_value();
    faults.planes |= 1U << plane;
    return absl::OkStatus();
  }
  std::vector<absl::string_view> keys = {"seed", "plane"};
  for (const FaultRate& rate : kFaultRates) {
    keys.push_back(rate.name);
    if (key != rate.name) continue;
    const absl::StatusOr<double> value = Real::Parse(text);
    if (!value.ok() || !kProbability.Allows(*value)) return bad_value();
    faults.*rate.member = *value;
    return absl::OkStatus();
  }
  return Misspelt(key, keys);
}

}  // namespace

absl::StatusOr<uint64_t> Count::Parse(absl::string_view text) {
  Value value = 0;
  const std::string word = CanonicalName(text);
  if (absl::SimpleAtoi(word, &value)) return value;
  // A count has no unit to say whether its multiples are decimal or binary.
  const size_t power = word.empty() ? std::string::npos : std::string("kmg").find(word.back());
  uint32_t digits = 0;
  if (power == std::string::npos || !absl::SimpleAtoi(word.substr(0, word.size() - 1), &digits)) {
    return Refused();
  }
  constexpr Value kDecimal[] = {1'000, 1'000'000, 1'000'000'000};
  return absl::InvalidArgumentError(absl::StrCat("write it out, as ", digits * kDecimal[power],
                                                 " or ", Value{digits} << 10 * (power + 1)));
}

std::string Count::Accepts() const {
  if (unit.empty()) return absl::StrCat("a whole number from ", min, " to ", max);
  return absl::StrCat(min, " to ", max, " ", unit);
}

absl::StatusOr<uint64_t> Size::Parse(absl::string_view text) {
  const absl::StatusOr<Value> value = ParseSize({text.data(), text.size()});
  return value.ok() ? value : Refused();
}

bool Size::Allows(Value value) const {
  return value >= min && value <= max && (!power_of_two || std::has_single_bit(value));
}

uint64_t Closest(const Size& kind, uint64_t value) {
  value = std::clamp(value, kind.min, kind.max);
  if (!kind.power_of_two) return value;
  const uint64_t below = std::bit_floor(value);
  return value - below <= below / 2 ? below : 2 * below;
}

std::string Size::Format(Value value) const {
  return power_of_two ? absl::StrCat(value) : FormatSize(value);
}

std::string Size::Accepts() const {
  if (power_of_two) return absl::StrCat("a power of two from ", min, " to ", max, " bytes");
  return absl::StrCat("a size from ", Format(min), " to ", Format(max));
}

absl::StatusOr<Duration> Interval::Parse(absl::string_view text) {
  const absl::StatusOr<Value> value = ParseDuration({text.data(), text.size()});
  if (value.ok()) return *value;
  return absl::InvalidArgumentError("write a number and a unit: ns, us, ms, s, min or h");
}

std::string Interval::Accepts() const {
  return absl::StrCat("a duration from ", Format(min), " to ", Format(max));
}

absl::StatusOr<double> Real::Parse(absl::string_view text) {
  const std::string tidy = Tidy(text);
  text = tidy;
  double divisor = 1;
  if (absl::ConsumeSuffix(&text, "%")) {
    divisor = 100;
  } else if (const size_t slash = text.find('/'); slash != absl::string_view::npos) {
    if (!absl::SimpleAtod(text.substr(slash + 1), &divisor) || divisor == 0) return Refused();
    text = text.substr(0, slash);
  }
  double value = 0;
  if (!absl::SimpleAtod(text, &value)) return Refused();
  return value / divisor;
}

std::string Real::Format(Value value) {
  // The shortest form of 100000 has an exponent.
  if (value >= 1 && value <= 1e9 && value == std::floor(value)) {
    return absl::StrCat(static_cast<int>(value));
  }
  char text[32];
  return {text, std::to_chars(std::begin(text), std::end(text), value).ptr};
}

std::string Real::Accepts() const {
  return absl::StrCat("a number ", above_min ? "above " : "from ", Format(min),
                      above_min ? ", up to " : " to ", Format(max));
}

absl::StatusOr<double> Rate::Parse(absl::string_view text) {
  static constexpr absl::string_view kBytes[] = {"B", "B/s", "B/S", "Bps"};
  static constexpr absl::string_view kBits[] = {"",    "b",   "be",    "bps",
                                                "b/s", "bit", "bit/s", "bits/s"};
  static constexpr double kPerSecond[] = {1e3, 1e6, 1e9, 1e12};
  const std::string tidy = Tidy(text);
  const size_t multiple = tidy.find_first_of("kmgtKMGT");
  double value = 0;
  if (!absl::SimpleAtod(tidy.substr(0, multiple), &value)) return Refused();
  // A rate too small for a double must not pass for 0, which has a meaning of its own.
  const bool zero = tidy.find_first_of("123456789") >= tidy.find_first_of("eEkmgtKMGT");
  const auto unless_underflowed = [zero](double gbps) {
    return gbps == 0 && !zero ? std::numeric_limits<double>::min() : gbps;
  };
  if (multiple == std::string::npos) return unless_underflowed(value);
  const std::string unit = tidy.substr(multiple + 1);
  value = value * kPerSecond[std::string("kmgt").find(absl::ascii_tolower(tidy[multiple]))] / 1e9;
  if (std::ranges::count(kBytes, unit) > 0) {
    return absl::InvalidArgumentError(absl::StrCat("B may mean bytes, so write ", Format(value),
                                                   "Gbps or ", Format(8 * value), "Gbps"));
  }
  if (std::ranges::count(kBits, absl::AsciiStrToLower(unit)) == 0) return Refused();
  return unless_underflowed(value);
}

std::string Rate::Accepts() const {
  return absl::StrCat("a rate from ", Format(or_zero ? 0 : min), " to ", Format(max), " Gbit/s",
                      or_zero ? ", but none between 0 and " + Format(min) : "");
}

absl::StatusOr<bool> Switch::Parse(absl::string_view text) {
  static constexpr absl::string_view kWords[] = {"false", "true", "off", "on",
                                                 "no",    "yes",  "0",   "1"};
  const std::string word = CanonicalName(text);
  const auto* found = std::find(std::begin(kWords), std::end(kWords), word);
  if (found == std::end(kWords)) return Refused();
  return (found - kWords) % 2 == 1;
}

absl::StatusOr<size_t> Choice::Parse(absl::string_view text) const {
  const std::string word = CanonicalName(text);
  const auto found = std::find(names.begin(), names.end(), word);
  if (found == names.end()) return Misspelt(word, names);
  return found - names.begin();
}

std::string Choice::Format(Value value) const {
  return Allows(value) ? std::string(names[value]) : absl::StrCat(value);
}

std::string Choice::Accepts() const {
  return absl::StrCat(absl::StrJoin(names.begin(), names.end() - 1, ", "), " or ", names.back());
}

absl::StatusOr<std::string> Name::Parse(absl::string_view text) const {
  std::string word = absl::AsciiStrToLower(Trim(text));
  if (std::ranges::count(known, word) > 0) return word;
  // A variant, such as "baseline2", is not a misspelling.
  const auto misspells = [&](absl::string_view name) {
    return IsMisspellingOf(word, name) && !absl::StrContains(word, name);
  };
  if (!open || std::ranges::any_of(known, misspells)) return Misspelt(word, known);
  return word;
}

bool Name::Allows(const Value& value) {
  return !value.empty() && std::ranges::all_of(value, absl::ascii_isgraph);
}

bool Line::Allows(const Value& value) { return std::ranges::none_of(value, absl::ascii_iscntrl); }

bool PlaneList::Allows(const Value& value) {
  return value.size() <= kMaxPlanes && std::ranges::all_of(value, Name::Allows);
}

std::string PlaneList::Accepts() {
  return absl::StrCat(
      "up to ", kMaxPlanes,
      " interfaces, addresses or subnets between commas, or a count of loopback planes");
}

absl::StatusOr<Faults> FaultList::Parse(absl::string_view text) {
  Faults faults = {.planes = 0};
  std::vector<std::string> seen;
  for (const std::string& item : SplitList(text)) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    const std::string key = CanonicalName(parts.first);
    if (std::find(seen.begin(), seen.end(), key) != seen.end()) {
      return absl::InvalidArgumentError(absl::StrCat(key, " is given twice"));
    }
    METAROCE_RETURN_IF_ERROR(ApplyFault(key, absl::StripAsciiWhitespace(parts.second), faults));
    if (key != "plane") seen.push_back(key);
  }
  if (faults.planes == 0) faults.planes = Faults().planes;
  return faults;
}

bool FaultList::Allows(const Value& value) {
  return std::ranges::all_of(
      kFaultRates, [&](const FaultRate& rate) { return kProbability.Allows(value.*rate.member); });
}

std::string FaultList::Format(const Value& value) {
  std::vector<std::string> items;
  for (const auto& [name, member] : kFaultRates) {
    if (value.*member != 0) items.push_back(absl::StrCat(name, "=", Real::Format(value.*member)));
  }
  if (value.seed != Faults().seed) items.push_back(absl::StrCat("seed=", value.seed));
  for (size_t plane = 0; plane < kMaxPlanes && value.planes != Faults().planes; ++plane) {
    if ((value.planes >> plane & 1) != 0) items.push_back(absl::StrCat("plane=", plane));
  }
  return JoinList(items);
}

std::string FaultList::Accepts() {
  return absl::StrCat("key=value pairs between commas: loss, reorder, duplicate and corrupt ",
                      "(0 to 1, or a percentage), seed (a whole number), plane (0 to ",
                      kMaxPlanes - 1, ")");
}

}  // namespace metaroce::kinds
