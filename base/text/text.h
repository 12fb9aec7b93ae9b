// Parsing of names and lists that users type, and quoting them in error messages.

#ifndef METAROCE_BASE_TEXT_TEXT_H_
#define METAROCE_BASE_TEXT_TEXT_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace metaroce {

// The abseil of our oldest distribution has a string_view of its own, which these functions take.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }

// `text` in quotes, escaped and shortened so that it cannot break a one-line message.
std::string Quote(absl::string_view text);

// With \xNN for all but printable ASCII. The name of an interface or a process, or what a peer
// sent, may hold bytes that a terminal would act on.
std::string Printable(absl::string_view text);
absl::Status Printable(const absl::Status& status);

// Puts where a mistake was made, such as "METAROCE_MTU" or "site.toml:3", before its message.
absl::Status From(absl::string_view source, const absl::Status& status);

// The length of the space that starts `text`, or 0. Non-breaking and invisible spaces count, and so
// does a byte-order mark: they come along with text that is pasted.
size_t LeadingSpaceBytes(absl::string_view text);
// Without such spaces around it.
absl::string_view Trim(absl::string_view text);
// As Trim(), and with plain spaces for those within.
std::string Tidy(absl::string_view text);

// A name without surrounding spaces, in lower case, and with '_' for '-'.
std::string CanonicalName(absl::string_view text);

// The items between commas, of which "none" has none; and the inverse.
std::vector<std::string> SplitList(absl::string_view text);
std::string JoinList(const std::vector<std::string>& items);

// The error for a value that `name` does not take. `hint` may be empty.
absl::Status CannotBe(absl::string_view name, absl::string_view text, absl::string_view accepts,
                      absl::string_view hint);

// Whether the text may be a key that was given by mistake, and so must not be shown.
bool MayHoldKey(absl::string_view text);

// Whether `word` is so few edits from `choice` that it can hardly mean anything else.
bool IsMisspellingOf(absl::string_view word, absl::string_view choice);

// The choice that is the fewest edits from `word`. There must be at least one.
absl::string_view Nearest(absl::string_view word, std::span<const absl::string_view> choices);

// "did you mean X?" if `word` is a misspelling or a part of some choice, and otherwise "".
std::string Suggestion(absl::string_view word, std::span<const absl::string_view> choices);

}  // namespace metaroce

#endif  // METAROCE_BASE_TEXT_TEXT_H_
