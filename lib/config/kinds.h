// The kinds of value that a setting can have. Each kind has the same four members:
//
//   Parse(text)    The value, not yet checked. A failure's message is an optional hint.
//   Allows(value)  Whether it is in range. It builds no strings.
//   Format(value)  Text that Parse() reads back.
//   Accepts()      The unit and range in words, to follow "it takes".
//
// One that is ordered has `min` and `max` too.

#ifndef METAROCE_LIB_CONFIG_KINDS_H_
#define METAROCE_LIB_CONFIG_KINDS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/text/text.h"
#include "base/text/units.h"
#include "metaroce/config.h"
#include "metaroce/time.h"

namespace metaroce::kinds {

struct Count {
  using Value = uint64_t;
  Value min;
  Value max;
  absl::string_view unit = {};

  static absl::StatusOr<Value> Parse(absl::string_view text);
  bool Allows(Value value) const { return value >= min && value <= max; }
  static std::string Format(Value value) { return absl::StrCat(value); }
  std::string Accepts() const;
};

struct Size {
  using Value = uint64_t;
  Value min;
  Value max;
  bool power_of_two = false;

  static absl::StatusOr<Value> Parse(absl::string_view text);
  bool Allows(Value value) const;
  std::string Format(Value value) const;
  std::string Accepts() const;
};

struct Interval {
  using Value = Duration;
  Value min;
  Value max;

  static absl::StatusOr<Value> Parse(absl::string_view text);
  bool Allows(Value value) const { return value >= min && value <= max; }
  static std::string Format(Value value) { return FormatDuration(value); }
  std::string Accepts() const;
};

// Written as "0.125", "12.5%" or "1/8".
struct Real {
  using Value = double;
  Value min;
  Value max;
  bool above_min = false;

  static absl::StatusOr<Value> Parse(absl::string_view text);
  bool Allows(Value value) const {
    return (above_min ? value > min : value >= min) && value <= max;
  }
  static std::string Format(Value value);
  std::string Accepts() const;
};

// In Gbit/s. Written as "100", "100G", "100Gbps" or "500 Mbit/s"; multiples are decimal.
struct Rate {
  using Value = double;
  Value min;
  Value max;
  bool or_zero = false;

  static absl::StatusOr<Value> Parse(absl::string_view text);
  bool Allows(Value value) const {
    return (value >= min && value <= max) || (or_zero && value == 0);
  }
  static std::string Format(Value value) { return Real::Format(value); }
  std::string Accepts() const;
};

struct Switch {
  using Value = bool;

  static absl::StatusOr<Value> Parse(absl::string_view text);
  static bool Allows(Value /*value*/) { return true; }
  static std::string Format(Value value) { return value ? "true" : "false"; }
  static std::string Accepts() { return "true or false"; }
};

// An enumeration, whose values count from zero in the order of `names`.
struct Choice {
  using Value = size_t;
  std::vector<absl::string_view> names;

  absl::StatusOr<Value> Parse(absl::string_view text) const;
  bool Allows(Value value) const { return value < names.size(); }
  std::string Format(Value value) const;
  std::string Accepts() const;
};

// Of a provider or a controller. A program may bring its own, so any word is in range.
struct Name {
  using Value = std::string;
  absl::string_view accepts;
  std::vector<absl::string_view> known;
  // Whether text may name another, as long as that does not look like one of `known` misspelt.
  bool open = false;

  absl::StatusOr<Value> Parse(absl::string_view text) const;
  static bool Allows(const Value& value);
  static std::string Format(const Value& value) { return value; }
  std::string Accepts() const { return std::string(accepts); }
};

// Any one line of text, which may be empty.
struct Line {
  using Value = std::string;
  absl::string_view accepts;

  static absl::StatusOr<Value> Parse(absl::string_view text) { return std::string(Trim(text)); }
  static bool Allows(const Value& value);
  static std::string Format(const Value& value) { return value; }
  std::string Accepts() const { return std::string(accepts); }
};

// The provider gives each entry its meaning.
struct PlaneList {
  using Value = std::vector<std::string>;

  static absl::StatusOr<Value> Parse(absl::string_view text) { return SplitList(text); }
  static bool Allows(const Value& value);
  static std::string Format(const Value& value) { return JoinList(value); }
  static std::string Accepts();
};

struct WiringTable {
  using Value = Wiring;

  static absl::StatusOr<Value> Parse(absl::string_view text);
  static bool Allows(const Value& value);
  static std::string Format(const Value& value);
  static std::string Accepts();
};

struct FaultList {
  using Value = Faults;

  static absl::StatusOr<Value> Parse(absl::string_view text);
  static bool Allows(const Value& value);
  static std::string Format(const Value& value);
  static std::string Accepts();
};

template <typename Kind>
typename Kind::Value Closest(const Kind& kind, typename Kind::Value value) {
  return std::clamp(value, kind.min, kind.max);
}
uint64_t Closest(const Size& kind, uint64_t value);

// The value, if `kind` allows it. A failure's message is an optional hint.
template <typename Kind>
auto Read(const Kind& kind, absl::string_view text) -> decltype(kind.Parse(text)) {
  auto value = kind.Parse(text);
  if (!value.ok() || kind.Allows(*value)) return value;
  std::string hint;
  if constexpr (requires { kind.min; }) {
    const auto closest = Closest(kind, *value);
    if (kind.Allows(closest)) hint = absl::StrCat("the nearest is ", kind.Format(closest));
  }
  return absl::InvalidArgumentError(hint);
}

}  // namespace metaroce::kinds

#endif  // METAROCE_LIB_CONFIG_KINDS_H_
