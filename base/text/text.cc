#include "base/text/text.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace metaroce {
namespace {

constexpr size_t kMaxShownBytes = 80;
constexpr absl::string_view kNone = "none";
constexpr absl::string_view kPastedSpaces[] = {"\u00A0", "\u2002", "\u2003", "\u2007", "\u2009",
                                               "\u200B", "\u202F", "\u3000", "\uFEFF"};

// Levenshtein distance, one row at a time. Swapping two neighbouring letters counts as one edit.
size_t EditDistance(absl::string_view from, absl::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above;
  for (size_t i = 0; i < from.size(); ++i) {
    const std::vector<size_t> two_above = std::exchange(above, row);
    ++row[0];
    for (size_t j = 0; j < to.size(); ++j) {
      row[j + 1] = std::min({above[j] + (from[i] == to[j] ? 0 : 1), above[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j]) {
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
      }
    }
  }
  return row.back();
}

// Such as "port" of "udp_port".
bool IsPartOf(absl::string_view word, absl::string_view choice) {
  return word.size() >= 3 && absl::StrContains(choice, word);
}

// As EditDistance(), but a part of a long name counts as a near miss.
size_t DistanceOrPart(absl::string_view word, absl::string_view choice) {
  const size_t edits = EditDistance(word, choice);
  return IsPartOf(word, choice) ? std::min<size_t>(edits, 2) : edits;
}

}  // namespace

std::string Quote(absl::string_view text) {
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kMaxShownBytes)),
                      text.size() > kMaxShownBytes ? "...\"" : "\"");
}

std::string Printable(absl::string_view text) {
  std::string out;
  for (const unsigned char byte : text) {
    out += absl::ascii_isprint(byte) ? std::string(1, byte) : absl::StrFormat("\\x%02x", byte);
  }
  return out;
}

absl::Status Printable(const absl::Status& status) {
  return {status.code(), Printable(status.message())};
}

absl::Status From(absl::string_view source, const absl::Status& status) {
  if (status.ok()) return status;
  std::string message = absl::StrCat(source, ": ", status.message());
  // A path, or a parser's quotation from a file, may hold anything.
  std::replace_if(message.begin(), message.end(), absl::ascii_iscntrl, '?');
  return {status.code(), message};
}

bool MayHoldKey(absl::string_view text) {
  // A key has 64 digits, and the digests that build tools put in paths mostly 40 or fewer.
  for (size_t start = 0; start < text.size();) {
    const size_t end =
        std::min(text.find_first_not_of("0123456789abcdefABCDEF", start), text.size());
    if (end - start >= 48 && end - start <= 128) return true;
    start = end + 1;
  }
  return false;
}

absl::Status CannotBe(absl::string_view name, absl::string_view text, absl::string_view accepts,
                      absl::string_view hint) {
  const std::string shown = MayHoldKey(text) ? "what looks like a key" : Quote(Trim(text));
  return absl::InvalidArgumentError(absl::StrCat(name, " cannot be ", shown, "; it takes ", accepts,
                                                 hint.empty() ? "" : "; ", hint));
}

size_t LeadingSpaceBytes(absl::string_view text) {
  for (const absl::string_view space : kPastedSpaces) {
    if (absl::StartsWith(text, space)) return space.size();
  }
  return !text.empty() && absl::ascii_isspace(text[0]) ? 1 : 0;
}

absl::string_view Trim(absl::string_view text) {
  while (const size_t length = LeadingSpaceBytes(text)) text.remove_prefix(length);
  size_t end = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t length = LeadingSpaceBytes(text.substr(at));
    at += std::max<size_t>(length, 1);
    if (length == 0) end = at;
  }
  return text.substr(0, end);
}

std::string Tidy(absl::string_view text) {
  std::string tidy(Trim(text));
  for (const absl::string_view space : kPastedSpaces) absl::StrReplaceAll({{space, " "}}, &tidy);
  return tidy;
}

std::string CanonicalName(absl::string_view text) {
  std::string name = Tidy(text);
  absl::AsciiStrToLower(&name);
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

std::vector<std::string> SplitList(absl::string_view text) {
  if (CanonicalName(text) == kNone) return {};
  std::vector<std::string> items = absl::StrSplit(Tidy(text), ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

std::string JoinList(const std::vector<std::string>& items) {
  return items.empty() ? std::string(kNone) : absl::StrJoin(items, ",");
}

bool IsMisspellingOf(absl::string_view word, absl::string_view choice) {
  return word.size() <= kMaxShownBytes && EditDistance(word, choice) <= 1 + word.size() / 5;
}

absl::string_view Nearest(absl::string_view word, std::span<const absl::string_view> choices) {
  word = word.substr(0, kMaxShownBytes);
  return *std::min_element(choices.begin(), choices.end(), [&](auto a, auto b) {
    return DistanceOrPart(word, a) < DistanceOrPart(word, b);
  });
}

std::string Suggestion(absl::string_view word, std::span<const absl::string_view> choices) {
  std::vector<absl::string_view> near;
  for (const absl::string_view choice : choices) {
    if (IsMisspellingOf(word, choice) || IsPartOf(word, choice)) near.push_back(choice);
  }
  return near.empty() ? "" : absl::StrCat("did you mean ", Nearest(word, near), "?");
}

}  // namespace metaroce
