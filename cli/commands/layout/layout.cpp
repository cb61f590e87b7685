// `kukri layout`.
#include <unistd.h>

#include <cstdlib>

#include "cli/commands/commands.hpp"
#include "cli/commands/layout/picture.hpp"
#include "cli/support/output.hpp"

namespace kukri::cli {
namespace {

void write_file(const std::filesystem::path& path, const std::string& text, bool overwrite) {
  std::FILE* const file = std::fopen(path.c_str(), overwrite ? "w" : "wx");
  if (file == nullptr && errno == EEXIST) fail("{} exists: add --overwrite, or name another file", path.string());
  const bool written = file != nullptr && std::fputs(text.c_str(), file) != EOF;
  if (file == nullptr || std::fclose(file) != 0 || !written) {
    fail("cannot write {}: {}", path.string(), std::generic_category().message(errno));
  }
}

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Writes the SVG file, if one is named, and returns the text to show.
std::string draw_layout(const GivenFlags& given) {
  constexpr int kMaxSide = 256;
  if (!given.has("NAME")) return list_layouts();
  const Picture picture =
      picture_of({given.texts.at("NAME").front(), given.number("--rows", kMaxSide), given.number("--cols", kMaxSide),
                  given.number("--leading", 65536), given.number("--element_bytes"), given.number("--cell", kMaxSide)});
  const std::filesystem::path output = given.path("--output");
  const bool coloured = isatty(STDOUT_FILENO) != 0 && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
  if (output.empty()) return to_text(picture, coloured);
  if (normalized(output.extension().string()) != ".svg")
    fail("--output: the name '{}' must end in .svg", output.string());
  write_file(output, to_svg(picture), given.is_set("--overwrite"));
  return fmt::format("Wrote {}\n", output.string());
}

}  // namespace

Command layout_command() {
  const auto run = [](const GivenFlags& given) {
    show(draw_layout(given));
    return true;
  };
  return {"layout",
          "Draw a layout or a fragment map, with its bank conflicts",
          run,
          {{"NAME", "", "What to draw"},
           {.name = "--list", .help = "List the names", .excludes = "NAME"},
           {"--rows", "N", "Rows, at most 256", "NAME"},
           {"--cols", "N", "Columns, at most 256", "NAME"},
           {"--leading", "N", "The leading dimension, or a Volta layout's stride (no padding)", "NAME"},
           {"--element_bytes", "N", "1, 2, 4 or 8", "NAME"},
           {"--cell", "N", "Elements in a cell of the grid (those that the layout keeps together)", "NAME"},
           {"--output", "FILE.svg", "Write the picture to a new file", "NAME"},
           {"--overwrite", "", "Replace the output file", "--output"}}};
}

}  // namespace kukri::cli
