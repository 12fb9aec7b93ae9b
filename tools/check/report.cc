#include "tools/check/report.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/text/table.h"

namespace metaroce::check {
namespace {

struct Count {
  uint64_t Results::* value;
  const char* key;
  const char* text;
};

constexpr std::array<Count, 18> kCounts = {{
    {&Results::frames, "frames", "frames read"},
    {&Results::packets, "packets", "MetaRoCE packets checked"},
    {&Results::retransmissions, "retransmissions", "of them retransmissions"},
    {&Results::overtaken, "overtaken",
     "of them out of order, which is taken for the network's doing"},
    {&Results::datagrams, "datagrams", "of them UD datagrams, of the metaroce library"},
    {&Results::receipts, "receipts", "of them receipts for those"},
    {&Results::clear_packets, "clear_packets", "of them in the clear, though a key is given"},
    {&Results::ignored, "ignored",
     "of them against a rule that --ignore names, and checked no further"},
    {&Results::not_strict, "not_strict",
     "of them without --strict, which ends at a flawed or cut packet, or when memory is full"},
    {&Results::psp_packets, "psp_packets", "PSP packets"},
    {&Results::psp_handshakes, "psp_handshakes", "of them handshakes, of the metaroce library"},
    {&Results::psp_decrypted, "psp_decrypted", "of them decrypted"},
    {&Results::psp_unchecked, "psp_unchecked", "of them not decrypted, and so not checked"},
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

std::string SpiName(uint32_t spi) { return absl::StrFormat("0x%08x", spi); }

// Those with the most packets, since each damaged SPI counts as another.
std::string SpiLines(const Results& results) {
  constexpr size_t kShownSpis = 16;
  std::vector<std::pair<uint32_t, SpiCounts>> spis(results.spis.begin(), results.spis.end());
  std::ranges::sort(spis, [](const auto& a, const auto& b) {
    return std::pair(b.second.packets, a.first) < std::pair(a.second.packets, b.first);
  });
  spis.resize(std::min(spis.size(), kShownSpis));
  std::string text;
  for (const auto& [spi, counts] : spis) {
    std::string what =
        absl::StrFormat("with SPI %s, %d of them handshakes", SpiName(spi), counts.handshakes);
    if (counts.decrypted == 0 && results.psp_decrypted > 0) {
      what += "; none decrypts, so the SPI is damaged or of another key";
    }
    text += CountLine(counts.packets, what);
  }
  if (const size_t more = results.spis.size() - spis.size(); more > 0) {
    text += CountLine(more, "more SPIs, which --json lists");
  }
  return text;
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
  const bool whole = !results.cut_short && results.psp_unchecked == 0 &&
                     results.truncated_frames + results.fragmented_frames + results.not_strict == 0;
  return whole ? Verdict::kPassed : Verdict::kIncomplete;
}

std::string ExplainUncheckedPsp(const Results& results) {
  if (results.psp_decrypted > 0) return "they are under another key; give a file that has both";
  return results.key_given ? "no PSP packet decrypts, so the key is likely another; give the "
                             "senders' with --key FILE"
                           : "PSP encrypts them; give the key file with --key FILE";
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
    if (results.*count.value > 0) text += CountLine(results.*count.value, count.text);
    if (count.value == &Results::psp_unchecked) text += SpiLines(results);
  }
  // Otherwise the command's error says it.
  if (results.psp_unchecked > 0 && (results.packets > 0 || results.cut_short)) {
    absl::StrAppendFormat(&text, "Some PDUs were not checked: %s.\n", ExplainUncheckedPsp(results));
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
  report["key_given"] = results.key_given;
  report["spis"] = Json::array();
  for (const auto& [spi, counts] : results.spis) {
    report["spis"].push_back({{"spi", SpiName(spi)},
                              {"packets", counts.packets},
                              {"handshakes", counts.handshakes},
                              {"decrypted", counts.decrypted}});
  }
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
