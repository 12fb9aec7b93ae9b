// Words as people type them, and as error messages show them.

#ifndef METAROCE_LIB_SETTINGS_TEXT_H_
#define METAROCE_LIB_SETTINGS_TEXT_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace metaroce {

// The abseil of our oldest distribution has a string_view of its own, which this layer works in.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }

// `text` in quotes, escaped and shortened so that it cannot break a one-line message.
std::string Quote(absl::string_view text);

// Puts where a mistake was made, such as "METAROCE_MTU" or "site.toml:3", before its message.
absl::Status From(absl::string_view source, const absl::Status& status);

// A name without surrounding spaces, in lower case, and with '_' for '-'.
std::string CanonicalName(absl::string_view text);

// The items between commas, of which "none" has none; and the inverse.
std::vector<std::string> SplitList(absl::string_view text);
std::string JoinList(const std::vector<std::string>& items);

// The choice that is the fewest edits from `word`. There must be at least one.
absl::string_view Nearest(absl::string_view word, std::span<const absl::string_view> choices);

}  // namespace metaroce

#endif  // METAROCE_LIB_SETTINGS_TEXT_H_
