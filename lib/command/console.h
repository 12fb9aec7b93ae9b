// All that a command prints goes through here.

#ifndef METAROCE_LIB_COMMAND_CONSOLE_H_
#define METAROCE_LIB_COMMAND_CONSOLE_H_

#include <string_view>

#include "absl/status/status.h"

namespace metaroce::cli {

// To standard output, at once.
void Print(std::string_view text);

// To standard error.
void PrintNote(std::string_view line);

// Shows `line` in place of the last one until something is printed, but only on a terminal.
void ShowProgress(std::string_view line);

// Each prints a failure as one line, and returns the exit status: Finish() 1 for a run that failed
// and else 0, and Refuse() 2 for a wrong command line.
int Finish(const absl::Status& status);
int Refuse(const absl::Status& status);

}  // namespace metaroce::cli

#endif  // METAROCE_LIB_COMMAND_CONSOLE_H_
