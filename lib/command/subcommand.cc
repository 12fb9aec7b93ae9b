#include "lib/command/subcommand.h"

#include "base/text/text.h"

namespace metaroce::cli {

absl::Status Takes(absl::string_view name, absl::string_view accepts, absl::string_view text,
                   absl::string_view hint) {
  return absl::InvalidArgumentError(absl::StrCat(name, " takes ", accepts, ", not ", Quote(text),
                                                 hint.empty() ? "" : "; ", hint));
}

std::string Bytes::Accepts() const {
  return absl::StrCat("a size from ", min, " to ", Format(max), ", such as 4096, 64K or 1M");
}

absl::StatusOr<Duration> Period::Parse(absl::string_view text) {
  const std::string tidy = Tidy(text);
  // Only a bare number gets the unit, or else "5m" would be read as "5ms".
  const bool bare = tidy.find_first_not_of("0123456789.") == std::string::npos;
  return Interval::Parse(bare ? tidy + "s" : tidy);
}

std::string Period::Accepts() const {
  return absl::StrCat("a time from ", Format(min), " to ", Format(max),
                      ", such as 10 (seconds) or 200ms");
}

Flag SwitchFlag(const char* names, bool& on, const char* help) {
  return {names, nullptr, help, [&on](const std::string& /*name*/, const std::string& /*text*/) {
            on = true;
            return absl::OkStatus();
          }};
}

}  // namespace metaroce::cli
