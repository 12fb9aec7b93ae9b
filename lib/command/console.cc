#include "lib/command/console.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "absl/strings/ascii.h"

namespace metaroce::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

void Write(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

void PrintError(const absl::Status& status) {
  std::string line = "metaroce: " + std::string(status.message());
  // An error may quote what was typed, or what a peer sent.
  std::replace_if(line.begin(), line.end(), absl::ascii_iscntrl, ' ');
  PrintNote(line);
}

}  // namespace

void Print(std::string_view text) {
  ShowProgress("");
  Write(stdout, text);
}

void PrintNote(std::string_view line) {
  ShowProgress("");
  Write(stderr, std::string(line) + "\n");
}

void ShowProgress(std::string_view line) {
  static bool showing = false;
  if ((line.empty() && !showing) || isatty(STDERR_FILENO) == 0) return;
  showing = !line.empty();
  Write(stderr, std::string("\r\x1b[K").append(line));
}

int Finish(const absl::Status& status) {
  if (!status.ok()) {
    PrintError(status);
    return kFailed;
  }
  if (std::ferror(stdout) == 0) return 0;
  PrintError(absl::DataLossError("cannot write the results to standard output"));
  return kFailed;
}

int Refuse(const absl::Status& status) {
  PrintError(status);
  return kWrongUsage;
}

}  // namespace metaroce::cli
