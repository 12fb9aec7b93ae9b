#include "tools/check/command.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/command/console.h"
#include "lib/config/key_file.h"
#include "metaroce/settings.h"
#include "tools/check/capture_reader.h"
#include "tools/check/inspection.h"
#include "tools/check/report.h"

namespace metaroce::check {
namespace {

struct CheckFlags {
  InspectionOptions options = {};
  std::optional<std::string> file = {};
  std::optional<std::string> key_file = {};
  std::optional<double> link_gbps = {};
  bool json = false;
};

absl::Status ReadRules(const std::string& list, std::set<validity::Rule>& rules) {
  std::vector<absl::string_view> names;
  for (const validity::RuleInfo& info : validity::AllRules()) names.push_back(ToAbsl(info.name));
  for (const std::string& text : SplitList(list)) {
    const std::string name = CanonicalName(text);
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      const std::string hint = Suggestion(name, names);
      return absl::InvalidArgumentError(
          absl::StrCat("--ignore: no rule is named ", Quote(text), "; ",
                       hint.empty() ? "the rules are " + absl::StrJoin(names, ", ") : hint));
    }
    rules.insert(validity::AllRules()[found - names.begin()].rule);
  }
  return absl::OkStatus();
}

absl::StatusOr<crypto::Keys> KeysFor(const CheckFlags& flags) {
  if (flags.key_file) return ReadKeyFile(*flags.key_file);
  METAROCE_ASSIGN_OR_RETURN(const Config config, ConfigFromEnvironment());
  return KeysOf(config);
}

int Check(CheckFlags& flags) {
  const absl::StatusOr<crypto::Keys> keys = KeysFor(flags);
  if (!keys.ok()) return cli::Refuse(keys.status());
  flags.options.keys = *keys;
  flags.options.link_gbps = static_cast<uint32_t>(std::ceil(flags.link_gbps.value_or(0)));
  Inspection inspection(flags.options);
  const absl::Status read =
      ReadCapture(*flags.file, [&](const Frame& frame) { inspection.Add(frame); });
  if (!read.ok() && !absl::IsDataLoss(read)) return cli::Refuse(read);
  Results results = inspection.results();
  results.cut_short = !read.ok();

  cli::Print(flags.json ? JsonReport(*flags.file, results) : TextReport(results));
  const Verdict verdict = VerdictOf(results);
  if (verdict == Verdict::kNothingChecked && read.ok()) {
    return cli::Refuse(absl::NotFoundError(
        results.psp_unchecked > 0
            ? absl::StrCat("the PDUs in ", *flags.file,
                           " were not checked: ", ExplainUncheckedPsp(results))
            : absl::StrCat(*flags.file,
                           " holds no whole MetaRoCE packet, so nothing was checked")));
  }
  return std::max(cli::Finish(read), static_cast<int>(verdict));
}

}  // namespace

cli::Subcommand CheckCommand() {
  using cli::SwitchFlag, cli::TextFlag, cli::ValueFlag;
  const auto flags = std::make_shared<CheckFlags>();
  const auto read_rules = [flags](const std::string& /*name*/, const std::string& text) {
    return ReadRules(text, flags->options.ignored);
  };
  const cli::FlagGroup options = {
      "Options",
      {TextFlag("FILE", "", flags->file,
                "A pcap or pcapng file, gzipped or not, or - for standard input."),
       TextFlag("--key", "FILE", flags->key_file,
                "The key file that decrypts PSP, in place of the setting psp_key_file. A wrong ICV "
                "breaks the rule mcrc. With no key, PSP packets are only counted."),
       SwitchFlag("--strict", flags->options.strict,
                  "The capture has every packet of each connection from its start, in the order of "
                  "sending."),
       {"--ignore", "RULE,...",
        "Count these rules' violations without failing, and check such a packet no further. Give "
        "mcrc where packets are damaged on the way.",
        read_rules},
       ValueFlag("--link-gbps", "RATE", kinds::Rate{0.001, UINT16_MAX}, flags->link_gbps,
                 "The most that a sender's desired rate may be; without it, that is not checked."),
       ValueFlag("--port", "N", kinds::Count{1, UINT16_MAX}, flags->options.port,
                 "Also check all that goes to this UDP port, whatever it holds."),
       SwitchFlag("--json", flags->json, "Print one JSON object.")}};
  return {
      .name = "check",
      .summary = "Test a packet capture against the validity rules of the specification",
      .footer =
          "The status is 0 if every packet is valid, 1 if a rule is broken, 2 if nothing could be\n"
          "checked, and 3 if only a part could, which broke no rule.",
      .groups = {options},
      .check =
          [flags] {
            return cli::Require(flags->file.has_value(), "name a capture: metaroce check a.pcap");
          },
      .run = [flags] { return Check(*flags); }};
}

}  // namespace metaroce::check
