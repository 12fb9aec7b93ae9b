#include "tools/check/command.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "lib/config/kinds.h"
#include "base/text/text.h"
#include "tools/check/capture_reader.h"
#include "tools/check/inspection.h"
#include "tools/check/report.h"
#include "lib/command/console.h"

namespace metaroce::cli {
namespace {

struct CheckFlags {
  Flag file = {};
  Flag port = {};
  Flag link_gbps = {};
  Flag ignore = {};
  bool strict = false;
  bool json = false;
};

template <typename Kind>
absl::StatusOr<typename Kind::Value> ReadCheckValue(const char* flag, const Kind& kind,
                                                    const std::string& text) {
  const absl::StatusOr<typename Kind::Value> value = kinds::Read(kind, text);
  return value.ok() ? value : CannotBe(flag, text, kind.Accepts(), value.status().message());
}

absl::StatusOr<validity::Rule> ReadRule(const std::string& text) {
  const std::string name = CanonicalName(text);
  std::vector<absl::string_view> names;
  for (const validity::RuleInfo& info : validity::AllRules()) {
    if (info.name == name) return info.rule;
    names.push_back(ToAbsl(info.name));
  }
  return absl::InvalidArgumentError(absl::StrCat("--ignore: no rule is named ", Quote(text),
                                                 "; the nearest is ", Nearest(name, names)));
}

absl::StatusOr<check::InspectionOptions> ReadCheckFlags(const CheckFlags& flags) {
  if (!flags.file) return absl::InvalidArgumentError("name a capture: metaroce check a.pcap");
  check::InspectionOptions options = {.strict = flags.strict};
  if (flags.port) {
    METAROCE_ASSIGN_OR_RETURN(options.port,
                              ReadCheckValue("--port", kinds::Count{1, UINT16_MAX}, *flags.port));
  }
  if (flags.link_gbps) {
    METAROCE_ASSIGN_OR_RETURN(
        const double gbps,
        ReadCheckValue("--link-gbps", kinds::Rate{0.001, UINT16_MAX}, *flags.link_gbps));
    options.link_gbps = static_cast<uint32_t>(std::ceil(gbps));
  }
  for (const std::string& name : SplitList(flags.ignore.value_or("none"))) {
    METAROCE_ASSIGN_OR_RETURN(const validity::Rule rule, ReadRule(name));
    options.ignored.insert(rule);
  }
  return options;
}

int Check(const CheckFlags& flags) {
  const absl::StatusOr<check::InspectionOptions> options = ReadCheckFlags(flags);
  if (!options.ok()) return Refuse(options.status());
  check::Inspection inspection(*options);
  const absl::Status read =
      check::ReadCapture(*flags.file, [&](const check::Frame& frame) { inspection.Add(frame); });
  if (!read.ok() && !absl::IsDataLoss(read)) return Refuse(read);
  check::Results results = inspection.results();
  results.cut_short = !read.ok();

  Print(flags.json ? check::JsonReport(*flags.file, results) : check::TextReport(results));
  const check::Verdict verdict = check::VerdictOf(results);
  if (verdict == check::Verdict::kNothingChecked && read.ok()) {
    return Refuse(absl::NotFoundError(
        absl::StrCat(*flags.file, " holds no whole MetaRoCE packet, so nothing was checked")));
  }
  return std::max(Finish(read), static_cast<int>(verdict));
}

}  // namespace

std::vector<Subcommand> CheckCommands() {
  const auto flags = std::make_shared<CheckFlags>();
  return {{
      .name = "check",
      .summary = "Test a packet capture against the validity rules of the specification",
      .footer =
          "The status is 0 if every packet is valid, 1 if a rule is broken, 2 if nothing could be\n"
          "checked, and 3 if only a part could, which broke no rule.",
      .arguments = {{"file", "FILE", &flags->file,
                     "A pcap or pcapng file, or - for standard input"},
                    {"--strict", nullptr, &flags->strict,
                     "The capture has every packet from the start, in the order of sending"},
                    {"--ignore", "RULE,...", &flags->ignore, "Let these rules be broken"},
                    {"--link-gbps", "RATE", &flags->link_gbps,
                     "The most that a sender's desired rate may be"},
                    {"--port", "N", &flags->port,
                     "Take all that goes to this UDP port for MetaRoCE"},
                    {"--json", nullptr, &flags->json, "Print one JSON object"}},
      .run = [flags] { return Check(*flags); },
  }};
}

}  // namespace metaroce::cli
