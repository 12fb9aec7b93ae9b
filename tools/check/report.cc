#include "tools/check/report.h"

#include <array>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "base/text/table.h"

namespace metaroce::check {
namespace {

struct Count {
  uint64_t Results::* value;
  const char* key;
  const char* text;
};

constexpr std::array<Count, 13> kCounts = {{
    {&Results::frames, "frames", "frames read"},
    {&Results::packets, "packets", "MetaRoCE packets checked"},
    {&Results::retransmissions, "retransmissions", "of them retransmissions"},
    {&Results::overtaken, "overtaken",
     "of them out of order, which is taken for the network's doing"},
    {&Results::datagrams, "datagrams", "of them UD datagrams, of the metaroce library"},
    {&Results::receipts, "receipts", "of them receipts for those"},
    {&Results::ignored, "ignored",
     "of them against a rule that --ignore names, and checked no further"},
    {&Results::not_strict, "not_strict",
     "of them without --strict, which ends at a flawed or cut packet, or when memory is full"},
    {&Results::batches, "batches", "GSO or GRO batches split"},
    {&Results::duplicates, "duplicates", "exact copies skipped"},
    {&Results::truncated_frames, "truncated_frames",
     "frames cut by the snap length, and not checked; capture with -s 0"},
    {&Results::fragmented_frames, "fragmented_frames", "datagrams in IP fragments, not checked"},
    {&Results::other_frames, "other_frames", "frames of other traffic"},
}};

constexpr std::array kVerdictNames = {"passed", "failed", "nothing_checked", "incomplete"};

std::string CountLine(uint64_t count, std::string_view what) {
  return FormatTable({{std::to_string(count), std::string(what)}}, {.align = "rl", .widths = {10}});
}

uint64_t CountViolations(const Results& results) {
  uint64_t total = 0;
  for (const auto& [rule, count] : results.broken) total += count;
  return total;
}

}  // namespace

Verdict VerdictOf(const Results& results) {
  if (!results.broken.empty()) return Verdict::kFailed;
  if (results.packets == 0) return Verdict::kNothingChecked;
  const bool whole = !results.cut_short &&
                     results.truncated_frames + results.fragmented_frames + results.not_strict == 0;
  return whole ? Verdict::kPassed : Verdict::kIncomplete;
}

std::string TextReport(const Results& results) {
  std::string text;
  for (const FoundViolation& found : results.first_violations) {
    absl::StrAppendFormat(&text, "frame %d", found.frame);
    if (found.segment > 0) absl::StrAppendFormat(&text, ", packet %d", found.segment);
    absl::StrAppendFormat(&text, ": %s\n    %s\n", found.violation.ToString(), found.packet);
  }
  if (!text.empty()) text += '\n';
  for (const Count& count : kCounts) {
    if (results.*count.value == 0) continue;
    text += CountLine(results.*count.value, count.text);
  }
  switch (VerdictOf(results)) {
    case Verdict::kPassed:
      return text + "Passed: no packet breaks a rule of §9.2.\n";
    case Verdict::kIncomplete:
      return text + "Incomplete: no broken rule was found, but not all could be checked.\n";
    case Verdict::kNothingChecked:
      return text;
    case Verdict::kFailed:
      break;
  }

  const uint64_t total = CountViolations(results);
  absl::StrAppendFormat(
      &text, "Failed: %d %s a rule%s.\n", total, total == 1 ? "packet breaks" : "packets break",
      total > results.first_violations.size() ? "; the first of each rule are above" : "");
  for (const auto& [rule, count] : results.broken) {
    text += CountLine(count, validity::NameOf(rule));
  }
  return text;
}

std::string JsonReport(const std::string& path, const Results& results) {
  using Json = nlohmann::ordered_json;
  Json report = {{"file", path},
                 {"verdict", kVerdictNames[static_cast<size_t>(VerdictOf(results))]},
                 {"cut_short", results.cut_short}};
  for (const Count& count : kCounts) report[count.key] = results.*count.value;
  report["violations"] = CountViolations(results);
  Json& rules = report["rules"] = Json::array();
  for (const auto& [rule, count] : results.broken) {
    Json first = Json::array();
    for (const FoundViolation& found : results.first_violations) {
      if (found.violation.rule != rule) continue;
      first.push_back({{"frame", found.frame},
                       {"segment", found.segment},
                       {"detail", found.violation.detail},
                       {"packet", found.packet}});
    }
    rules.push_back({{"rule", validity::NameOf(rule)},
                     {"text", validity::Describe(rule)},
                     {"count", count},
                     {"first", first}});
  }
  // A file's name need not be UTF-8.
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace metaroce::check
