#include "lib/config/toml_advice.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text/text.h"

namespace metaroce {
namespace {

bool HasAny(absl::string_view text, std::initializer_list<absl::string_view> parts) {
  return std::ranges::any_of(parts,
                             [&](absl::string_view part) { return absl::StrContains(text, part); });
}

}  // namespace

// toml++ has no error codes, but names what it was parsing.
absl::string_view AdviseOnToml(absl::string_view error, absl::string_view text, size_t line) {
  const std::vector<std::string> lines =
      absl::StrSplit(absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}}), '\n');
  const absl::string_view typed = Trim(lines[std::clamp<size_t>(line, 1, lines.size()) - 1]);
  const absl::string_view code = typed.substr(0, typed.find('#'));
  const size_t equals = code.find('=');
  const absl::string_view value = equals == absl::string_view::npos ? "" : code.substr(equals + 1);

  // UTF-16 is full of zeros.
  if (HasAny(error, {"utf-8"}) || absl::StrContains(text, '\0')) return "save it as UTF-8";
  if (HasAny(error, {"redefine", "cannot insert"})) {
    return "give each name and [table] once, and write [[name]] for each entry of a list";
  }
  if (HasAny(code, {"\u2018", "\u2019", "\u201C", "\u201D"})) return "use straight quotes";
  if (HasAny(error, {"escape sequence", "unicode scalar"})) {
    return "put single quotes around a value that has a backslash in it";
  }
  if (HasAny(error, {"parsing string", "parsing literal string"})) {
    return "close the quotes on the line that opens them";
  }
  if (HasAny(error, {"table header"})) return "write [name] or [[name]] on a line of its own";
  if (HasAny(error, {"parsing array"})) return "write a list as [first, second]";
  if (HasAny(error, {"inline table"})) return "write {name = value, name = value} on one line";
  if (!Trim(value).empty() && code.size() < typed.size() && value.back() != ' ') {
    return "put quotes around a value that has # in it, or a space before a comment";
  }
  if (HasAny(value, {"\"", "'"})) return "put quotes around the whole value, or none";
  return "write one name = value on each line";
}

}  // namespace metaroce
