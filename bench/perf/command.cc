#include "absl/strings/str_cat.h"
#include "bench/perf/json_report.h"
#include "bench/perf/run.h"
#include "bench/perf/table.h"
#include "tools/cli/commands.h"
#include "lib/command/console.h"
#include "tools/cli/options.h"

namespace metaroce::cli {
namespace {

class Printer : public bench::Observer {
 public:
  Printer(bool table, bool port_is_news) : table_(table), port_is_news_(port_is_news) {}

  void Listening(uint16_t port) override {
    const std::string line = absl::StrCat("Waiting for a client on port ", port);
    if (table_) {
      Print(line + "\n");
    } else if (port_is_news_) {
      PrintNote(line);
    } else {
      ShowProgress(line);
    }
  }

  void Connected(const bench::Outcome& outcome) override {
    parameters_ = outcome.parameters;
    ShowProgress("");
    if (table_) Print(bench::TableHeader(outcome));
  }

  void Running(const bench::Plan& plan, uint64_t messages, Duration elapsed) override {
    ShowProgress(bench::ProgressLine(parameters_, plan, messages, elapsed));
  }

  void Measured(const bench::Outcome& outcome) override {
    if (table_) Print(bench::TableRow(parameters_, outcome.results.back()));
  }

  void Ended(const bench::Outcome& outcome) const {
    if (!table_) {
      Print(bench::JsonReport(outcome));
    } else if (parameters_.test != nullptr) {
      Print(bench::TableFooter(outcome));
    }
  }

 private:
  bool table_;
  bool port_is_news_;
  bench::Parameters parameters_;
};

}  // namespace

int Perf(const PerfFlags& flags) {
  const absl::StatusOr<bench::PerfOptions> options = ReadOptions(flags);
  if (!options.ok()) return Refuse(options.status());
  Printer printer(/*table=*/!flags.json, /*port_is_news=*/options->port == 0);
  const bench::Outcome outcome = bench::RunPerf(*options, printer);
  printer.Ended(outcome);
  return Finish(outcome.status);
}

}  // namespace metaroce::cli
