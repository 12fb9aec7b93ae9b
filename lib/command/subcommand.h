// How every command of `metaroce` is described. Each flag is one row, which names the variable that
// takes its value. The row's range and the variable's first value make its part of --help.

#ifndef METAROCE_LIB_COMMAND_SUBCOMMAND_H_
#define METAROCE_LIB_COMMAND_SUBCOMMAND_H_

#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "lib/config/kinds.h"

namespace metaroce::cli {

struct Flag {
  // "-p,--port", or with no dash the name of a positional argument.
  const char* names;
  // What the help calls its value. Null for a switch, which has none.
  const char* type;
  std::string help;
  // Called only if the flag is given. `name` is the longest of `names`.
  std::function<absl::Status(const std::string& name, const std::string& text)> read;
  // Whether every value is read, and not only the last.
  bool repeats = false;
};

struct FlagGroup {
  const char* heading;
  std::vector<Flag> flags;
};

// The flags are read in order, then `check` is called, and then `run`. A failure before `run` ends
// the command with the exit status 2. `run` must own the variables that the flags are read into.
struct Subcommand {
  const char* name = "";
  const char* summary = "";
  const char* footer = "";
  std::vector<FlagGroup> groups = {};
  // If not null, gets the words after "--" as they are.
  std::vector<std::string>* program = nullptr;
  std::function<absl::Status()> check = absl::OkStatus;
  std::function<int()> run = {};  // Returns the exit status.
};

// Each reads the command line, and returns the exit status. The first is for a program that is one
// command, and the second runs the one that the first argument names.
int Main(int argc, char** argv, const Subcommand& command);
int Main(int argc, char** argv, const std::vector<Subcommand>& commands, const char* version);

// The error for a flag that was given `text`.
absl::Status Takes(absl::string_view name, absl::string_view accepts, absl::string_view text,
                   absl::string_view hint = {});

inline absl::Status Require(bool holds, absl::string_view otherwise) {
  return holds ? absl::OkStatus() : absl::InvalidArgumentError(otherwise);
}

// Two kinds of value that only flags have, beside those of lib/config/kinds.h.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a kind is only a template argument.
struct Bytes : kinds::Size {
  std::string Accepts() const;
};
// A number without a unit is of seconds.
struct Period : kinds::Interval {
  static absl::StatusOr<Duration> Parse(absl::string_view text);
  std::string Accepts() const;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
inline constexpr Period kRunTime = {{Duration(1), std::chrono::hours(24 * 30)}};

template <typename Kind, typename T>
absl::Status ReadValue(absl::string_view name, absl::string_view text, const Kind& kind, T& out) {
  const auto value = kinds::Read(kind, text);
  if (!value.ok()) return Takes(name, kind.Accepts(), text, value.status().message());
  out = static_cast<T>(*value);
  return absl::OkStatus();
}

// If `out` is a std::optional, `help` must say what happens without the flag.
template <typename Kind, typename T>
Flag ValueFlag(const char* names, const char* type, const Kind& kind, T& out, const char* help) {
  std::string text = absl::StrCat(help, " It takes ", kind.Accepts(), ".");
  if constexpr (!requires { out.has_value(); }) {
    absl::StrAppend(&text, " Default: ", kind.Format(out), ".");
  }
  return {names, type, text, [kind, &out](const std::string& name, const std::string& value) {
            return ReadValue(name, value, kind, out);
          }};
}

// `out` is a string, an optional one, or a vector that gets every value.
template <typename T>
Flag TextFlag(const char* names, const char* type, T& out, const std::string& help) {
  constexpr bool kRepeats = std::is_same_v<T, std::vector<std::string>>;
  const auto read = [&out](const std::string& /*name*/, const std::string& text) {
    if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      out.push_back(text);
    } else {
      out = text;
    }
    return absl::OkStatus();
  };
  return {names, type, help, read, kRepeats};
}

Flag SwitchFlag(const char* names, bool& on, const char* help);

}  // namespace metaroce::cli

#endif  // METAROCE_LIB_COMMAND_SUBCOMMAND_H_
