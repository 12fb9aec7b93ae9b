#include "lib/settings/toml_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <exception>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "lib/settings/kinds.h"
#include "lib/settings/text.h"

namespace metaroce {
namespace {

constexpr size_t kMaxFileKib = 64;
constexpr size_t kMaxDepth = 8;

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  constexpr absl::string_view kFailure = "cannot read the file";
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return From(path, absl::ErrnoToStatus(errno, kFailure));
  std::string text(kMaxFileKib * 1024 + 1, '\0');
  for (size_t size = 0; size < text.size();) {
    const ssize_t count = read(file.get(), &text[size], text.size() - size);
    if (count == 0) return text.substr(0, size);
    if (count > 0) {
      size += count;
    } else if (errno != EINTR) {
      return From(path, absl::ErrnoToStatus(errno, kFailure));
    }
  }
  return From(path, absl::InvalidArgumentError(
                        absl::StrCat("the file may have at most ", kMaxFileKib, "KiB")));
}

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

// toml++ recurses once for each part of a dotted key, without limit, so it must not see a deep one.
absl::Status CheckDepth(const std::string& path, absl::string_view text) {
  size_t brackets = 0;
  size_t dots = 0;
  for (size_t at = 0; at < text.size();) {
    const char symbol = text[at];
    if (symbol == '[' || symbol == '{') ++brackets;
    if ((symbol == ']' || symbol == '}') && brackets > 0) --brackets;
    if (symbol == '.') ++dots;
    if (symbol == ',' || symbol == '\n') dots = 0;
    if (brackets + dots > kMaxDepth) {
      return AtLine(
          path, 1 + std::count(text.begin(), text.begin() + at, '\n'),
          absl::InvalidArgumentError(absl::StrCat("nested more than ", kMaxDepth, " deep")));
    }
    if (symbol == '#') {
      at = text.find('\n', at);
    } else {
      at += symbol == '"' || symbol == '\'' ? StringLength(text.substr(at)) : 1;
    }
  }
  return absl::OkStatus();
}

std::optional<std::string> ScalarText(const toml::node& node) {
  if (const auto* value = node.as_string()) return value->get();
  if (const auto* value = node.as_integer()) return absl::StrCat(value->get());
  if (const auto* value = node.as_floating_point()) return kinds::Real::Format(value->get());
  if (const auto* value = node.as_boolean()) return kinds::Switch::Format(value->get());
  return std::nullopt;
}

}  // namespace

absl::StatusOr<toml::table> ReadTomlFile(const std::string& path) {
  METAROCE_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return ParseToml(path, text);
}

absl::StatusOr<toml::table> ParseToml(const std::string& path, const std::string& text) {
  METAROCE_RETURN_IF_ERROR(CheckDepth(path, text));
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    return AtLine(path, error.source().begin.line,
                  absl::InvalidArgumentError(absl::StrCat(
                      "not valid TOML (", error.what(),
                      "); write name = value, with quotes around text such as \"500us\"")));
  } catch (const std::exception& error) {
    return From(path, absl::InternalError(error.what()));
  }
}

std::vector<TomlEntry> InFileOrder(const toml::table& table) {
  std::vector<TomlEntry> entries;
  for (const auto& [key, node] : table) {
    entries.push_back({key.source().begin.line, std::string(key.str()), &node});
  }
  std::stable_sort(entries.begin(), entries.end(),
                   [](const TomlEntry& a, const TomlEntry& b) { return a.line < b.line; });
  return entries;
}

std::optional<std::string> ValueText(const toml::node& node) {
  const toml::array* array = node.as_array();
  if (array == nullptr) return ScalarText(node);
  std::vector<std::string> items;
  for (const toml::node& element : *array) {
    std::optional<std::string> item = ScalarText(element);
    if (!item) return std::nullopt;
    items.push_back(*std::move(item));
  }
  return absl::StrJoin(items, ",");
}

absl::Status AtLine(const std::string& path, size_t line, const absl::Status& status) {
  return From(absl::StrCat(path, ":", line), status);
}

}  // namespace metaroce
