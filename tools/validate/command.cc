#include "absl/strings/str_cat.h"
#include "tools/cli/commands.h"
#include "lib/command/console.h"
#include "tools/cli/options.h"
#include "tools/validate/report.h"
#include "tools/validate/run.h"

namespace metaroce::cli {

int ValidateCluster(const ValidateFlags& flags) {
  const absl::StatusOr<validate::Options> options = ReadOptions(flags);
  if (!options.ok()) return Refuse(options.status());
  const bool root = options->meeting.rank == 0;
  const auto listening = [&](uint16_t port) {
    if (options->meeting.port != 0) return;
    PrintNote(absl::StrCat("Waiting for the other ranks on port ", port));
  };
  const auto table_text = [&](const std::string& text) {
    if (root && !flags.json) Print(text);
  };
  int exit_status = 0;
  const auto concluded = [&](const validate::Outcome& outcome) {
    if (root) {
      Print(flags.json ? validate::JsonReport(*options, outcome) : validate::VerdictText(outcome));
    }
    exit_status = Finish(outcome.Verdict());
  };
  validate::Run(*options,
                {.listening = listening, .table_text = table_text, .concluded = concluded});
  return exit_status;
}

}  // namespace metaroce::cli
