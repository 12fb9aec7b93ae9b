
#include <algorithm>
#include <cstddef>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text/text.h"
#include "lib/config/toml_file.h"

namespace metaroce {
namespace {

// toml++ recurses once for each part of a dotted key, without limit, so it must not see a deep one.
constexpr size_t kMaxDepth = 8;
// A bare value with one of these is refused. Curly ones would otherwise become part of the value.
constexpr absl::string_view kQuotes[] = {"\"", "'", "\u2018", "\u2019", "\u201C", "\u201D"};

// The length of the TOML string that starts `text`, with its quotes.
size_t StringLength(absl::string_view text) {
  const char quote = text[0];
  std::string delimiter(3, quote);
  if (!absl::StartsWith(text, delimiter)) delimiter.resize(1);
  size_t at = delimiter.size();
  while (at < text.size() && !absl::StartsWith(text.substr(at), delimiter)) {
    at += quote == '"' && text[at] == '\\' ? 2 : 1;
  }
  // A multi-line string may end in quotes of its own.
  return std::min(delimiter.size() == 1 ? at + 1 : text.find_first_not_of(quote, at), text.size());
}

bool IsTomlScalar(absl::string_view value) {
  try {
    return !toml::parse(absl::StrCat("key = ", value)).empty();
  } catch (const toml::parse_error&) {
    return false;
  }
}

class Rewriter {
 public:
  explicit Rewriter(absl::string_view text) : rest_(text) {}

  // Returns false where the text gets too deep.
  bool Run() {
    while (!rest_.empty() && open_.size() + dots_ <= kMaxDepth) Step();
    return open_.size() + dots_ <= kMaxDepth;
  }

  const std::string& output() const { return output_; }

 private:
  enum class Bracket { kHeader, kArray, kInlineTable };

  void Step() {
    const char symbol = rest_[0];
    if (const size_t length = LeadingSpaceBytes(rest_); length > 0 && symbol != '\n') {
      Take(length);
      output_ += ' ';
    } else if (symbol == '#') {
      Take(rest_.find('\n'));  // Dropped unread, so that a comment may hold any bytes.
    } else if (symbol == '"' || symbol == '\'') {
      absl::StrAppend(&output_, Take(StringLength(rest_)));
      wants_value_ = false;
    } else if (wants_value_ && !absl::StrContains("[]{},=\n", symbol)) {
      CopyBareValue();
      wants_value_ = false;
    } else {
      absl::StrAppend(&output_, Take(1));
      TrackNesting(symbol);
    }
  }

  // Outside brackets a value may have commas, as a variable's does.
  void CopyBareValue() {
    const absl::string_view typed = Take(rest_.find_first_of(open_.empty() ? "#\n" : "#\n,]}"));
    const absl::string_view value = Trim(typed);
    const auto has = [&](absl::string_view quote) { return absl::StrContains(value, quote); };
    // In `a#b`, the # may be meant as part of the value.
    const bool ambiguous = std::ranges::any_of(kQuotes, has) ||
                           (value.size() == typed.size() && absl::StartsWith(rest_, "#"));
    const char* quote = ambiguous || IsTomlScalar(value) ? "" : "'";
    absl::StrAppend(&output_, quote, value, quote);
  }

  void TrackNesting(char symbol) {
    if (symbol == '[') open_.push_back(wants_value_ ? Bracket::kArray : Bracket::kHeader);
    if (symbol == '{') open_.push_back(Bracket::kInlineTable);
    if ((symbol == ']' || symbol == '}') && !open_.empty()) open_.pop_back();
    if (symbol == '.') ++dots_;
    if (symbol == ',' || symbol == '\n') dots_ = 0;
    const bool in_array = !open_.empty() && open_.back() == Bracket::kArray;
    wants_value_ = symbol == '=' || (in_array && absl::StrContains("[,\n", symbol));
  }

  absl::string_view Take(size_t length) {
    const absl::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  absl::string_view rest_;
  std::string output_;
  std::vector<Bracket> open_;
  size_t dots_ = 0;
  bool wants_value_ = false;
};

}  // namespace

absl::StatusOr<std::string> ToStrictToml(const std::string& path, absl::string_view text) {
  const std::string lines = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  Rewriter rewriter(lines);
  if (rewriter.Run()) return rewriter.output();
  return AtLine(path, 1 + std::ranges::count(rewriter.output(), '\n'),
                absl::InvalidArgumentError(absl::StrCat("nested more than ", kMaxDepth, " deep")));
}

}  // namespace metaroce
