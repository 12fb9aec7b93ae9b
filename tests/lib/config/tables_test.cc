// The tables of settings and counters, against the structs and the reference pages.

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "metaroce/counters.h"
#include "metaroce/settings.h"

namespace metaroce {
namespace {

struct AnyMember {
  template <typename T>
  operator T() const;  // NOLINT(google-explicit-constructor): it stands in for an initializer.
};

// An aggregate takes as many initializers as it has members.
template <typename Struct, typename... Members>
constexpr size_t CountMembers() {
  if constexpr (requires { Struct{Members()..., AnyMember()}; }) {
    return CountMembers<Struct, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

TEST(SettingTable, HasARowForEveryMember) {
  std::set<std::string> of_device;
  std::set<std::string> of_qp;
  for (const SettingInfo& setting : DescribeSettings()) {
    EXPECT_TRUE((setting.per_qp ? of_qp : of_device).insert(setting.name).second) << setting.name;
  }
  const char* advice = "add a row to lib/config/setting_table.cc";
  EXPECT_EQ(of_qp.size(), CountMembers<TransportConfig>()) << advice;
  // `transport`, `profiles` and `kept_keys` are no settings themselves.
  EXPECT_EQ(of_device.size(), CountMembers<Config>() - 3) << advice;
}

TEST(CounterTable, HasARowForEveryMember) {
  Counters counters;
  for (const CounterInfo& counter : DescribeCounters()) {
    EXPECT_EQ(++(counters.*counter.member), 1U) << counter.name;
  }
  EXPECT_EQ(DescribeCounters().size(),
            (sizeof(counters) - sizeof(counters.planes) - sizeof(counters.rtt_histogram)) /
                sizeof(uint64_t))
      << "add a row to lib/config/counter_table.cc";
}

// Compares `table` with what stands between the markers of that name in a page under docs/.
void ExpectInPage(const std::string& page, const std::string& name, const std::string& table) {
  const std::string path = absl::StrCat(METAROCE_DOCS_DIR, "/", page);
  std::ostringstream content;
  content << std::ifstream(path).rdbuf();
  std::string text = content.str();

  const std::string opening = absl::StrCat("<!-- generated: ", name, " -->\n");
  const size_t marker = text.find(opening);
  const size_t end = text.find("<!-- end -->", marker);
  ASSERT_NE(end, std::string::npos) << path << " lacks the markers of " << name;
  const size_t begin = marker + opening.size();

  if (std::getenv("METAROCE_UPDATE_DOCS") != nullptr) {
    std::ofstream(path) << text.replace(begin, end - begin, table);
    return;
  }
  EXPECT_TRUE(text.substr(begin, end - begin) == table)
      << "docs/" << page << " is out of date. To rewrite its tables:\n"
      << "  METAROCE_UPDATE_DOCS=1 ./run test -R ReferencePage";
}

std::string SettingTable(bool per_qp) {
  std::string table = "| Setting | Default | Takes | Meaning |\n|---|---|---|---|\n";
  for (const SettingInfo& setting : DescribeSettings()) {
    if (setting.per_qp != per_qp) continue;
    absl::StrAppend(&table, "| `", setting.name, "` | `", setting.default_value, "` | ",
                    setting.accepts, " | ", setting.help, " |\n");
  }
  return table;
}

TEST(ReferencePage, ListsEverySetting) {
  ExpectInPage("reference.md", "device settings", SettingTable(false));
  ExpectInPage("reference.md", "queue pair settings", SettingTable(true));
}

TEST(ReferencePage, ListsEveryCounter) {
  std::string table = "| Counter | Counts |\n|---|---|\n";
  for (const CounterInfo& counter : DescribeCounters()) {
    absl::StrAppend(&table, "| `", std::string(counter.name), "` | ", std::string(counter.help),
                    " |\n");
  }
  ExpectInPage("reference.md", "counters", table);
}

}  // namespace
}  // namespace metaroce
