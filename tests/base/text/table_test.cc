#include "base/text/table.h"

#include <gtest/gtest.h>

namespace metaroce {
namespace {

TEST(Table, PutsWordsToTheLeftAndFiguresToTheRight) {
  EXPECT_EQ(FormatTable({{"a", "1", "2"}, {"bcd", "200", "30"}}, {.align = "lr", .indent = " "}),
            " a      1   2\n bcd  200  30\n");
}

TEST(Table, LinesUpRowsThatArePrintedApart) {
  const TableStyle style = {.align = "r", .widths = {4, 3}};
  EXPECT_EQ(FormatTable({{"size", "n"}}, style) + FormatTable({{"8", "100"}}, style),
            "size    n\n   8  100\n");
}

TEST(Table, LetsAShortRowRunOnAndEscapesItsCells) {
  EXPECT_EQ(FormatTable({{"a", "b", "c"}, {"\x1b", "a long note"}}),
            "a     b  c\n\\x1b  a long note\n");
  EXPECT_EQ(MarkdownRow({"a|b", ""}), "| a\\|b |  |\n");
}

}  // namespace
}  // namespace metaroce
