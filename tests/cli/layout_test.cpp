// `kukri layout`.
#include <unistd.h>
#include <sstream>

#include "cli/commands/layout/picture.hpp"
#include "command.hpp"

namespace kukri::cli {
namespace {

using ::testing::AllOf;
using ::testing::StartsWith;

std::string drawing(const std::string& arguments) {
  std::vector<std::string> words{"layout"};
  std::istringstream stream(arguments);
  for (std::string word; stream >> word;) words.push_back(word);
  const std::string text = run_tool(words);
  if (text.starts_with("stopped: ")) fail("{}", text.substr(sizeof "stopped:"));
  return text.substr(0, text.rfind("succeeded"));
}

TEST(Layout, PrintsOffsetsAndConflicts) {
  EXPECT_EQ(drawing("row_major --rows=2 --cols=3 --leading=32"), R"(row_major: the elements of a row are adjacent
2 x 3 elements of 32 bits. A cell gives the offset of an element, and its colour the bank.

       0  1  2
  0 |  0  1  2
  1 | 32 33 34

A warp along row 0: no bank conflicts
A warp down column 0: bank conflicts cost 1 extra pass
ldmatrix.x4: not possible, for want of aligned runs of 16 bytes
)");
  EXPECT_THAT(drawing("swizzle_128"),
              AllOf(HasSubstr("  1 |   72   64   88"), HasSubstr("ldmatrix.x4: no bank conflicts")));
  EXPECT_THAT(drawing("m16n8k16_b"), HasSubstr(" 10 |  1:2  5:2  9:2 13:2"));
  EXPECT_THAT(drawing("ldmatrix"), HasSubstr("cost 4 extra passes"));
  EXPECT_THAT(drawing("ldmatrix --leading=24"), HasSubstr("no bank conflicts"));
  EXPECT_THAT(drawing("crosswise --rows=16"), HasSubstr("Loading A for mma.m8n8k4: needs a larger tile"));
  EXPECT_EQ(drawing("ColumnMajorVoltaTensorOpMultiplicandBCongruous"), drawing("b_congruous_column"));
}

TEST(Layout, DrawsEveryListedName) {
  std::istringstream list(drawing("--list"));
  int volta = 0;
  for (std::string name, summary; list >> name && std::getline(list, summary);) {
    const std::string text = drawing(name);
    EXPECT_THAT(text, AllOf(StartsWith(name + ": "), Not(HasSubstr("\x1b")), Not(HasSubstr("not possible"))));
    if (summary.find("Volta") == std::string::npos) continue;
    ++volta;
    EXPECT_THAT(text.substr(text.find("A warp storing")), AllOf(Not(HasSubstr("extra")), Not(HasSubstr("larger"))));
  }
  EXPECT_EQ(volta, 9);
}

TEST(Layout, RefusesWithTheFlagAndTheCause) {
  const char* const cases[][2] = {
      {"diagonal", "'diagonal' is not a layout"},
      {"--rows=4", "--rows requires NAME (see kukri layout --help)"},
      {"row_major --rows=0", "--rows: '0' is not a whole number"},
      {"row_major --cols=2000000000", "--cols: 2000000000 is more than 256"},
      {"row_major --leading=2000000000", "--leading: 2000000000 is more than 65536"},
      {"row_major --leading=15", "--leading: 15 is less than the 16"},
      {"row_major --element_bytes=3", "--element_bytes: 3 is not one of"},
      {"row_major --output=grid.png", "must end in .svg"},
      {"swizzle_64 --rows=12", "--rows: 12 is not a multiple of 8; try 16"},
      {"congruous_column --rows=32", "--rows: 32 is not a multiple of 64"},
      {"crosswise --leading=40", "--leading: 40 is not a multiple of 16"},
      {"m8n8k4_c --rows=4", "--rows does not apply"},
  };
  for (const auto& [arguments, message] : cases) EXPECT_THAT(refusal(drawing, arguments), HasSubstr(message));
}

TEST(Layout, ReplacesAFileOnlyWhenAsked) {
  const std::string path = ::testing::TempDir() + "kukri-layout-" + std::to_string(getpid()) + ".svg";
  drawing("swizzle_32 --output=" + path);
  EXPECT_THAT(refusal(drawing, "accumulator --output=" + path), HasSubstr("exists: add --overwrite"));
  EXPECT_THAT(read_file(path), AllOf(StartsWith("<svg "), HasSubstr("swizzle_32")));
  drawing("accumulator --overwrite --output=" + path);
  EXPECT_THAT(read_file(path), HasSubstr("accumulator"));
  EXPECT_THAT(refusal(drawing, "accumulator --output=" + path + "/inside.svg"), StartsWith("cannot write"));
  std::filesystem::remove(path);
}

TEST(Layout, ColoursCellsAndEscapesText) {
  const Picture picture{.heading = {"<b>&"}, .grid = {{{"x", 0}, {"y", 31}}}};
  EXPECT_THAT(to_text(picture, true), HasSubstr("48;5;210m x\x1b[38;5;16;48;5;225m y\x1b[0m\n"));
  EXPECT_THAT(to_svg(picture), AllOf(HasSubstr(">&#60;b&#62;&#38;<"), HasSubstr("fill='#ff8787'")));
}

}  // namespace
}  // namespace kukri::cli
