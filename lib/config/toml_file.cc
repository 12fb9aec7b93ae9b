#include "lib/config/toml_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/process/errors.h"
#include "base/status.h"
#include "base/text/text.h"
#include "base/unique_fd.h"
#include "lib/config/kinds.h"
#include "lib/config/toml_advice.h"

namespace metaroce {
namespace {

constexpr size_t kMaxFileKib = 64;

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  constexpr const char* kFailure = "cannot read the file";
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return From(path, ErrnoStatus(errno, kFailure));
  std::string text(kMaxFileKib * 1024 + 1, '\0');
  for (size_t size = 0; size < text.size();) {
    const ssize_t count = read(file.get(), &text[size], text.size() - size);
    if (count == 0) return text.substr(0, size);
    if (count > 0) {
      size += count;
    } else if (errno != EINTR) {
      return From(path, ErrnoStatus(errno, kFailure));
    }
  }
  return From(path, absl::InvalidArgumentError(
                        absl::StrCat("the file may have at most ", kMaxFileKib, "KiB")));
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
  METAROCE_ASSIGN_OR_RETURN(const std::string strict, ToStrictToml(path, text));
  try {
    // This is also what decodes the bytes, and refuses any that are not UTF-8.
    return toml::parse(strict);
  } catch (const toml::parse_error& error) {
    return AtLine(path, error.source().begin.line,
                  absl::InvalidArgumentError(
                      absl::StrCat("not valid TOML (", error.what(), "); ",
                                   AdviseOnToml(error.what(), text, error.source().begin.line))));
  }
}

std::vector<TomlEntry> InFileOrder(const toml::table& table) {
  std::vector<TomlEntry> entries;
  for (const auto& [key, node] : table) {
    entries.push_back({key.source().begin.line, std::string(key.str()), &node});
  }
  std::ranges::sort(entries, {},
                    [](const TomlEntry& entry) { return std::tie(entry.line, entry.key); });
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
