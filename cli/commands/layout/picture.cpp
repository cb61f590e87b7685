#include "cli/commands/layout/picture.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace kukri::cli {
namespace {

/// Codes in a terminal's 6 x 6 x 6 colour cube: a hue for each 16 bytes of banks, in four shades.
constexpr int kPalette[32] = {210, 217, 203, 224, 215, 223, 208, 180, 227, 229, 220, 186, 120, 157, 77,  194,
                              87,  159, 44,  152, 111, 153, 75,  189, 141, 183, 135, 146, 213, 219, 206, 225};

std::string rgb(int colour) {
  const int cube = kPalette[colour] - 16;
  const auto level = [](int step) { return step == 0 ? 0 : 55 + (40 * step); };
  return fmt::format("#{:02x}{:02x}{:02x}", level(cube / 36), level(cube / 6 % 6), level(cube % 6));
}

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const bool special = letter == '<' || letter == '>' || letter == '&';
    result += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return result;
}

/// Of the longest label or column number, in letters.
int cell_width(const Picture& picture) {
  size_t width = std::to_string((picture.grid.front().size() - 1) * picture.col_step).size();
  for (const auto& row : picture.grid) {
    for (const Picture::Cell& cell : row) width = std::max(width, cell.label.size());
  }
  return static_cast<int>(width);
}

}  // namespace

std::string to_text(const Picture& picture, bool coloured) {
  const int width = cell_width(picture) + 1;
  std::string text;
  for (const std::string& line : picture.heading) text += line + '\n';
  text += "\n     ";
  for (size_t col = 0; col < picture.grid.front().size(); ++col) {
    text += fmt::format("{:>{}}", col * picture.col_step, width);
  }
  for (size_t row = 0; row < picture.grid.size(); ++row) {
    text += fmt::format("\n{:>3} |", row * picture.row_step);
    for (const Picture::Cell& cell : picture.grid[row]) {
      if (coloured) text += fmt::format("\x1b[38;5;16;48;5;{}m", kPalette[cell.colour]);
      text += fmt::format("{:>{}}", cell.label, width);
    }
    if (coloured) text += "\x1b[0m";
  }
  text += "\n\n";
  for (const std::string& line : picture.notes) text += line + '\n';
  return text;
}

std::string to_svg(const Picture& picture) {
  constexpr int kLetter = 8;  // Pixels: a little more than a letter of the font takes.
  constexpr int kLine = 22;
  constexpr int kBaseline = 15;
  constexpr int kLeft = 5 * kLetter;
  const int width = (cell_width(picture) + 2) * kLetter;
  const int cols = static_cast<int>(picture.grid.front().size());
  std::string body;
  int right = kLeft + (cols * width);
  int y = kLetter;

  const auto write = [&](int x, std::string_view anchor, std::string_view text) {
    body += fmt::format("<text x='{}' y='{}' text-anchor='{}'>{}</text>\n", x, y + kBaseline, anchor, escaped(text));
  };
  const auto write_lines = [&](const std::vector<std::string>& lines) {
    for (const std::string& line : lines) {
      write(kLetter, "start", line);
      right = std::max(right, kLetter * static_cast<int>(line.size() + 1));
      y += kLine;
    }
    y += kLetter;
  };

  write_lines(picture.heading);
  for (int col = 0; col < cols; ++col) {
    write(kLeft + (col * width) + (width / 2), "middle", std::to_string(col * picture.col_step));
  }
  for (size_t row = 0; row < picture.grid.size(); ++row) {
    y += kLine;
    write(kLeft - kLetter, "end", std::to_string(row * picture.row_step));
    for (int x = kLeft; const Picture::Cell& cell : picture.grid[row]) {
      body += fmt::format("<rect x='{}' y='{}' width='{}' height='{}' fill='{}' stroke='white'/>\n", x, y, width, kLine,
                          rgb(cell.colour));
      write(x + (width / 2), "middle", cell.label);
      x += width;
    }
  }
  y += kLine + kLetter;
  write_lines(picture.notes);
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' font-family='monospace' "
      "font-size='13'>\n<rect width='{0}' height='{1}' fill='white'/>\n{2}</svg>\n",
      right + kLetter, y, body);
}

}  // namespace kukri::cli
