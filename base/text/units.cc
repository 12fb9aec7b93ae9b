#include "base/text/units.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <span>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text/text.h"

namespace metaroce {
namespace {

struct Unit {
  absl::string_view name;
  uint64_t scale;
};

// Largest first. Of two spellings, the first is the one that we write.
constexpr Unit kSizeUnits[] = {
    {"TiB", uint64_t{1} << 40},
    {"TB", uint64_t{1} << 40},
    {"T", uint64_t{1} << 40},
    {"GiB", 1 << 30},
    {"GB", 1 << 30},
    {"G", 1 << 30},
    {"MiB", 1 << 20},
    {"MB", 1 << 20},
    {"M", 1 << 20},
    {"KiB", 1 << 10},
    {"KB", 1 << 10},
    {"K", 1 << 10},
    {"", 1},
    {"B", 1},
};
constexpr Unit kTimeUnits[] = {
    {"h", 3'600'000'000'000},
    {"min", 60'000'000'000},
    {"s", 1'000'000'000},
    {"ms", 1'000'000},
    {"us", 1'000},
    {"\u00B5s", 1'000},  // The micro sign,
    {"\u03BCs", 1'000},  // and the Greek letter that looks the same.
    {"ns", 1},
};

// A decimal number kept exactly, as digits / divisor, and the text behind it.
struct Quantity {
  uint64_t digits = 0;
  uint64_t divisor = 1;
  absl::string_view unit = {};
};

std::optional<Quantity> SplitQuantity(absl::string_view text) {
  text = Trim(text);
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  Quantity quantity = {.unit = Trim(text.substr(end))};
  std::string digits(text.substr(0, end));
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    if (digits.size() - point > std::numeric_limits<uint64_t>::digits10) return std::nullopt;
    for (size_t i = point; i < digits.size(); ++i) quantity.divisor *= 10;
  }
  if (!absl::SimpleAtoi(digits, &quantity.digits)) return std::nullopt;
  return quantity;
}

// Nothing if the unit is unknown, or the result is not a whole number up to `max`.
std::optional<uint64_t> Scale(const Quantity& quantity, std::span<const Unit> units, uint64_t max) {
  for (const Unit& unit : units) {
    if (!absl::EqualsIgnoreCase(unit.name, quantity.unit)) continue;
    const absl::uint128 scaled = absl::uint128(quantity.digits) * unit.scale;
    if (scaled % quantity.divisor != 0 || scaled / quantity.divisor > max) break;
    return static_cast<uint64_t>(scaled / quantity.divisor);
  }
  return std::nullopt;
}

// In the largest unit that gives at least 1, with at most two decimals.
std::string Format(uint64_t value, std::span<const Unit> units) {
  for (const Unit& unit : units) {
    const uint64_t hundredths = value % unit.scale * 100;
    if (value < unit.scale || hundredths % unit.scale != 0) continue;
    std::string text = absl::StrCat(value / unit.scale);
    if (hundredths != 0) {
      const std::string decimals =
          absl::StrCat(absl::Dec(hundredths / unit.scale, absl::kZeroPad2));
      absl::StrAppend(&text, ".", absl::StripSuffix(decimals, "0"));
    }
    return absl::StrCat(text, unit.name);
  }
  return "0";
}

}  // namespace

absl::StatusOr<uint64_t> ParseSize(std::string_view text) {
  if (const auto quantity = SplitQuantity(ToAbsl(text))) {
    const auto bytes = Scale(*quantity, kSizeUnits, std::numeric_limits<uint64_t>::max());
    if (bytes) return *bytes;
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Quote(ToAbsl(text)),
                   " is not a size; give a whole number of bytes, such as 4096, 64k or 1MiB"));
}

absl::StatusOr<Duration> ParseDuration(std::string_view text) {
  if (const auto quantity = SplitQuantity(ToAbsl(text))) {
    if (quantity->digits == 0 && quantity->unit.empty()) return Duration::zero();
    const auto nanoseconds = Scale(*quantity, kTimeUnits, Duration::max().count());
    if (nanoseconds) return Duration(*nanoseconds);
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Quote(ToAbsl(text)),
                   " is not a duration; give a number and a unit, such as 500us, 2ms or 4s"));
}

std::string FormatSize(uint64_t bytes) { return Format(bytes, kSizeUnits); }

std::string FormatDuration(Duration duration) {
  const auto count = static_cast<uint64_t>(duration.count());
  if (duration >= Duration::zero()) return Format(count, kTimeUnits);
  return absl::StrCat("-", Format(-count, kTimeUnits));
}

}  // namespace metaroce
