#include "tools/devices/text.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text/text.h"

namespace metaroce::devices {

std::string Printable(const std::string& text) {
  std::string out;
  for (const unsigned char symbol : text) {
    out +=
        absl::ascii_isprint(symbol) ? std::string(1, symbol) : absl::StrFormat("\\x%02x", symbol);
  }
  return out;
}

absl::Status Printable(const absl::Status& status) {
  return {status.code(), Printable(std::string(status.message()))};
}

std::string ShellWord(const std::string& text) {
  const bool plain = std::all_of(text.begin(), text.end(), [](char symbol) {
    return absl::ascii_isalnum(symbol) || absl::StrContains("-_.,:/%@", symbol);
  });
  return plain ? text : absl::StrCat("$'", absl::CHexEscape(text), "'");
}

std::string Columns(Rows rows, size_t words, const std::string& indent) {
  std::vector<int> widths;
  for (std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      // The last cell of a short row runs on over the columns that it lacks.
      if (i + 1 < row.size() || i >= words) widths[i] = std::max<int>(widths[i], row[i].size());
    }
  }
  std::string out;
  for (const std::vector<std::string>& row : rows) {
    std::string line = indent;
    for (size_t i = 0; i < row.size(); ++i) {
      absl::StrAppendFormat(&line, "%*s  ", i < words ? -widths[i] : widths[i], row[i]);
    }
    absl::StrAppend(&out, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return out;
}

std::string WithSeconds(const std::string& text) {
  const std::string number(Trim(text));
  const bool bare = !number.empty() && number.find_first_not_of("0123456789.") == std::string::npos;
  return bare ? number + "s" : text;
}

}  // namespace metaroce::devices
