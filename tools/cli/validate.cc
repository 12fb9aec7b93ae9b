#include "absl/strings/str_cat.h"
#include "bench/validate/report.h"
#include "bench/validate/run.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/options.h"

namespace metaroce::cli {

int ValidateCluster(const ValidateFlags& flags) {
  const absl::StatusOr<validate::Options> options = ReadOptions(flags);
  if (!options.ok()) return Refuse(options.status());
  const bool root = options->meeting.rank == 0;
  const validate::Outcome outcome = validate::Run(
      *options, {.listening =
                     [&](uint16_t port) {
                       if (options->meeting.port != 0) return;
                       PrintNote(absl::StrCat("Waiting for the other ranks on port ", port));
                     },
                 .table_text =
                     [&](const std::string& text) {
                       if (root && !flags.json) Print(text);
                     }});
  if (root) {
    Print(flags.json ? validate::JsonReport(*options, outcome) : validate::VerdictText(outcome));
  }
  return Finish(outcome.Verdict());
}

}  // namespace metaroce::cli
