// The picture of a layout: a grid of labelled and coloured cells, and the two ways to show it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kukri::cli {

struct Picture {
  struct Cell {
    std::string label{};
    int colour = 0;  ///< A bank or a lane: 0 to 31.
  };

  std::vector<std::string> heading{};
  std::vector<std::vector<Cell>> grid{};  ///< Rows of one length, and at least one cell.
  int row_step = 1;                       ///< How many rows of elements a cell stands for.
  int col_step = 1;
  std::vector<std::string> notes{};  ///< Lines under the grid.
};

/// For a terminal, with escape codes if `coloured`.
std::string to_text(const Picture& picture, bool coloured);

std::string to_svg(const Picture& picture);

/// Each layout has its own default for a number that is not given.
struct LayoutRequest {
  std::string name;
  std::optional<int> rows;
  std::optional<int> cols;
  std::optional<int> leading;
  std::optional<int> element_bytes;
  std::optional<int> cell;
};

/// Throws with the flag and what would work if the layout cannot be as asked.
Picture picture_of(const LayoutRequest& request);

/// A line for each layout and fragment map: its name, and what it is.
std::string list_layouts();

}  // namespace kukri::cli
