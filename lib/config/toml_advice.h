#ifndef METAROCE_LIB_CONFIG_TOML_ADVICE_H_
#define METAROCE_LIB_CONFIG_TOML_ADVICE_H_

#include <cstddef>

#include "absl/strings/string_view.h"

namespace metaroce {

// What to do about an error that toml++ describes as `error`, on this line of `text`, from 1.
absl::string_view AdviseOnToml(absl::string_view error, absl::string_view text, size_t line);

}  // namespace metaroce

#endif  // METAROCE_LIB_CONFIG_TOML_ADVICE_H_
