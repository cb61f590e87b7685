// The layouts and fragment maps that have names.
#include <functional>

#include <kukri/layout.hpp>

#include "cli/commands/layout/picture.hpp"
#include "cli/support/text.hpp"

namespace kukri::cli {
namespace {

using namespace layout;

void multiple_of(const char* flag, int value, int unit) {
  if (value % unit != 0) fail("{}: {} is not a multiple of {}; try {}", flag, value, unit, round_up(value, unit));
}

void not_given(const char* flag, std::optional<int> value) {
  if (value) fail("{} does not apply to this layout", flag);
}

int leading_of(const LayoutRequest& request, int least) {
  const int leading = request.leading.value_or(least);
  if (leading < least) fail("--leading: {} is less than the {} elements that it must cover", leading, least);
  return leading;
}

std::string note(std::string_view access, int conflicts) {
  if (conflicts < 0) return fmt::format("{}: not possible, for want of aligned runs of 16 bytes", access);
  if (conflicts == 0) return fmt::format("{}: no bank conflicts", access);
  return fmt::format("{}: bank conflicts cost {} extra {}", access, conflicts, conflicts == 1 ? "pass" : "passes");
}

/// A tile in shared memory, of any layout.
struct Tile {
  int rows;
  int cols;
  Order order;
  int element_bytes;
  int together;  ///< Elements along the contiguous axis that the layout never parts.
  std::function<int64_t(int, int)> offset;
};

Picture draw_tile(const LayoutRequest& request, const Tile& tile) {
  const bool by_rows = tile.order == Order::row_major;
  const int cell = request.cell.value_or(tile.together);
  const auto bytes = [&](int row, int col) { return tile.offset(row, col) * tile.element_bytes; };
  Picture picture{.row_step = by_rows ? 1 : cell, .col_step = by_rows ? cell : 1};
  picture.heading = {fmt::format("{} x {} elements of {} bits. A cell gives the offset of {}, and its colour the bank.",
                                 tile.rows, tile.cols, 8 * tile.element_bytes,
                                 cell == 1 ? "an element" : fmt::format("the first of {}", cell))};
  for (int row = 0; row < tile.rows; row += picture.row_step) {
    auto& cells = picture.grid.emplace_back();
    for (int col = 0; col < tile.cols; col += picture.col_step) {
      cells.push_back({std::to_string(tile.offset(row, col)), static_cast<int>(bytes(row, col) / kBankBytes % kBanks)});
    }
  }
  picture.notes = {
      note("A warp along row 0", bank_conflicts(tile.element_bytes, [&](int t) { return bytes(0, t % tile.cols); })),
      note("A warp down column 0", bank_conflicts(tile.element_bytes, [&](int t) { return bytes(t % tile.rows, 0); }))};
  return picture;
}

Picture draw_matrix(const LayoutRequest& request, const Matrix& matrix, int element_bytes) {
  Picture picture =
      draw_tile(request, {matrix.rows, matrix.cols, matrix.order, element_bytes, matrix.swizzle.chunk, matrix});
  picture.notes.push_back(note("ldmatrix.x4", matrix.ldmatrix_conflicts(element_bytes)));
  return picture;
}

template <Order order>
Picture draw_strided(const LayoutRequest& request) {
  const int rows = request.rows.value_or(16);
  const int cols = request.cols.value_or(16);
  const int leading = leading_of(request, order == Order::row_major ? cols : rows);
  return draw_matrix(request, {rows, cols, order, leading}, request.element_bytes.value_or(4));
}

template <int width>
Picture draw_swizzled(const LayoutRequest& request) {
  not_given("--leading", request.leading);
  const int element_bytes = request.element_bytes.value_or(2);
  const int panel = width / element_bytes;
  const int rows = request.rows.value_or(16);
  const int cols = request.cols.value_or(panel);
  multiple_of("--rows", rows, 8);
  const Matrix matrix = layout::row_major(rows, cols).tiled(rows, panel).swizzled(tma_swizzle(width, element_bytes));
  return draw_matrix(request, matrix, element_bytes);
}

enum class Volta { congruous, b_congruous, crosswise };

template <Volta kind, int bits>
using VoltaBase =
    std::conditional_t<kind == Volta::congruous, VoltaTensorOpMultiplicandCongruous<bits>,
                       std::conditional_t<kind == Volta::b_congruous, VoltaTensorOpMultiplicandBCongruous<bits>,
                                          VoltaTensorOpMultiplicandCrosswise<bits, 32>>>;

/// What a warp of a GEMM does to a tile of halves. `offset(c, s)` takes the contiguous coordinate first.
void note_gemm_accesses(Picture& picture, Volta kind, PitchLinearCoord extent,
                        const std::function<int64_t(int, int)>& offset) {
  const auto add = [&](const char* access, int bytes, auto coord_of_lane) {
    bool inside = true;
    const int conflicts = bank_conflicts(bytes, [&](int t) {
      const PitchLinearCoord at = coord_of_lane(t);
      inside = inside && at < extent;
      return 2 * offset(at.contiguous(), at.strided()) / bytes * bytes;  // A crosswise load takes two lines' vectors.
    });
    picture.notes.push_back(inside ? note(access, conflicts) : fmt::format("{}: needs a larger tile", access));
  };
  const auto load = [kind](int lane_bit) {
    return [=](int t) {
      const int x = (t & 16) + (8 * ((t >> lane_bit) & 1));
      return kind == Volta::crosswise ? PitchLinearCoord(0, x + (t % 4)) : PitchLinearCoord(x, t % 4);
    };
  };
  if (kind == Volta::crosswise) {
    add("A warp storing 32 x 8", 8, [](int t) { return PitchLinearCoord(8 * (t % 4), t / 4); });
  } else {
    add("A warp storing 64 x 4", 16, [](int t) { return PitchLinearCoord(8 * (t % 8), t / 8); });
  }
  if (kind != Volta::b_congruous) add("Loading A for mma.m8n8k4", 16, load(2));
  if (kind != Volta::congruous) add("Loading B for mma.m8n8k4", 16, load(3));
}

/// A base layout is drawn like its row-major view: each line is a row.
template <Volta kind, Order order>
Picture draw_volta(const LayoutRequest& request) {
  constexpr bool kCrosswise = kind == Volta::crosswise;
  constexpr bool kByRows = order == Order::row_major;
  const int element_bytes = request.element_bytes.value_or(2);
  const int vector = (kCrosswise ? 8 : 16) / element_bytes;
  const int length = (kByRows ? request.cols : request.rows).value_or(8 * vector);
  const int lines = (kByRows ? request.rows : request.cols).value_or(kCrosswise ? 32 : 8);
  multiple_of(kByRows ? "--cols" : "--rows", length, kCrosswise ? vector : 8 * vector);
  multiple_of(kByRows ? "--rows" : "--cols", lines, kCrosswise ? 16 : 4);
  const int stride = leading_of(request, kCrosswise ? lines : length);
  multiple_of("--leading", stride, kCrosswise ? 16 : 8 * vector);

  const auto offset = [=](int c, int s) {
    if (element_bytes == 1) return VoltaBase<kind, 8>(stride)({c, s});
    if (element_bytes == 2) return VoltaBase<kind, 16>(stride)({c, s});
    if (element_bytes == 4) return VoltaBase<kind, 32>(stride)({c, s});
    return VoltaBase<kind, 64>(stride)({c, s});
  };
  Picture picture =
      draw_tile(request, {kByRows ? lines : length, kByRows ? length : lines, order, element_bytes, vector,
                          [=](int row, int col) { return kByRows ? offset(col, row) : offset(row, col); }});
  if (element_bytes == 2) note_gemm_accesses(picture, kind, {length, lines}, offset);
  return picture;
}

/// Draws what a warp holds of `matrix`, whose order is the one in which a register's elements are neighbours.
Picture draw_map(const LayoutRequest& request, const Matrix& matrix, int element_bytes,
                 const std::function<MatrixCoord(int, int)>& coord, int access_bytes = 4) {
  if (request.rows != matrix.rows) not_given("--rows", request.rows);
  if (request.cols != matrix.cols) not_given("--cols", request.cols);
  if (request.element_bytes != element_bytes) not_given("--element_bytes", request.element_bytes);
  not_given("--cell", request.cell);
  Picture picture;
  picture.heading = {fmt::format("{} x {} elements of {} bits. A cell gives lane:element, and its colour the lane.",
                                 matrix.rows, matrix.cols, 8 * element_bytes)};
  picture.grid.assign(matrix.rows, std::vector<Picture::Cell>(matrix.cols));
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < matrix.size() / 32; ++i) {
      const MatrixCoord at = coord(lane, i);
      picture.grid[at.row()][at.column()] = {fmt::format("{}:{}", lane, i), lane};
    }
  }
  const bool by_rows = matrix.order == Order::row_major;
  Matrix stored = matrix;
  stored.leading = leading_of(request, matrix.leading);
  multiple_of("--leading", stored.leading, access_bytes / element_bytes);
  picture.notes = {note(fmt::format("Each lane's first {} bytes, from a {}-major tile with leading dimension {}",
                                    access_bytes, by_rows ? "row" : "column", stored.leading),
                        stored.conflicts(element_bytes, access_bytes, [&](int lane) { return coord(lane, 0); }))};
  return picture;
}

Picture draw_accumulator(const LayoutRequest& request) {
  const int cols = request.cols.value_or(16);
  multiple_of("--cols", cols, 8);
  return draw_map(request, layout::row_major(16, cols), 4, accumulator_coord);
}

template <bool transpose>
Picture draw_matrix_move(const LayoutRequest& request) {
  const auto coord = [](int lane, int i) {
    return matrix_move_coord(lane, transpose) + (transpose ? MatrixCoord(i, 0) : MatrixCoord(0, i));
  };
  return draw_map(request, transpose ? layout::column_major(16, 16) : layout::row_major(16, 16), 2, coord, 16);
}

template <Order order>
Picture draw_m8n8k4_a(const LayoutRequest& request) {
  return draw_map(request, {32, 4, order, order == Order::row_major ? 4 : 32}, 2, [](int lane, int i) {
    return m8n8k4_a_coord(lane, i, order) + MatrixCoord(8 * m8n8k4_product(lane), 0);
  });
}

template <Order order>
Picture draw_m8n8k4_b(const LayoutRequest& request) {
  return draw_map(request, {16, 8, order, order == Order::row_major ? 8 : 16}, 2, [](int lane, int i) {
    return m8n8k4_b_coord(lane, i, order) + MatrixCoord(4 * m8n8k4_product(lane), 0);
  });
}

Picture draw_m8n8k4_c(const LayoutRequest& request) {
  return draw_map(request, layout::row_major(32, 8), 4,
                  [](int lane, int i) { return m8n8k4_c_coord(lane, i) + MatrixCoord(8 * m8n8k4_product(lane), 0); });
}

struct Entry {
  const char* name;
  const char* summary;  ///< If it is a class, that is a second name.
  Picture (*draw)(const LayoutRequest&);
};

constexpr Order kRow = Order::row_major;
constexpr Order kColumn = Order::column_major;

constexpr Entry kEntries[] = {
    {"row_major", "the elements of a row are adjacent", draw_strided<kRow>},
    {"column_major", "the elements of a column are adjacent", draw_strided<kColumn>},
    {"swizzle_32", "the 32-byte swizzle of TMA and wgmma", draw_swizzled<32>},
    {"swizzle_64", "the 64-byte swizzle of TMA and wgmma", draw_swizzled<64>},
    {"swizzle_128", "the 128-byte swizzle of TMA and wgmma", draw_swizzled<128>},
    {"congruous", "VoltaTensorOpMultiplicandCongruous", draw_volta<Volta::congruous, kRow>},
    {"congruous_row", "RowMajorVoltaTensorOpMultiplicandCongruous", draw_volta<Volta::congruous, kRow>},
    {"congruous_column", "ColumnMajorVoltaTensorOpMultiplicandCongruous", draw_volta<Volta::congruous, kColumn>},
    {"b_congruous", "VoltaTensorOpMultiplicandBCongruous", draw_volta<Volta::b_congruous, kRow>},
    {"b_congruous_row", "RowMajorVoltaTensorOpMultiplicandBCongruous", draw_volta<Volta::b_congruous, kRow>},
    {"b_congruous_column", "ColumnMajorVoltaTensorOpMultiplicandBCongruous", draw_volta<Volta::b_congruous, kColumn>},
    {"crosswise", "VoltaTensorOpMultiplicandCrosswise", draw_volta<Volta::crosswise, kRow>},
    {"crosswise_row", "RowMajorVoltaTensorOpMultiplicandCrosswise", draw_volta<Volta::crosswise, kRow>},
    {"crosswise_column", "ColumnMajorVoltaTensorOpMultiplicandCrosswise", draw_volta<Volta::crosswise, kColumn>},
    {"accumulator", "a warp's sums in wgmma and mma.m16n8", draw_accumulator},
    {"ldmatrix", "the elements that each lane points at in ldmatrix.x4 and stmatrix.x4", draw_matrix_move<false>},
    {"ldmatrix_trans", "the elements that each lane points at in their .trans forms", draw_matrix_move<true>},
    {"m16n8k16_a", "A of mma.m16n8k16",
     [](const LayoutRequest& request) { return draw_map(request, layout::row_major(16, 16), 2, m16n8k16_a_coord); }},
    {"m16n8k16_b", "B of mma.m16n8k16",
     [](const LayoutRequest& request) { return draw_map(request, layout::column_major(16, 8), 2, m16n8k16_b_coord); }},
    {"m8n8k4_a_row", "A of mma.m8n8k4 with .row, its four products one under another", draw_m8n8k4_a<kRow>},
    {"m8n8k4_a_column", "A of mma.m8n8k4 with .col, its four products one under another", draw_m8n8k4_a<kColumn>},
    {"m8n8k4_b_row", "B of mma.m8n8k4 with .row, its four products one under another", draw_m8n8k4_b<kRow>},
    {"m8n8k4_b_column", "B of mma.m8n8k4 with .col, its four products one under another", draw_m8n8k4_b<kColumn>},
    {"m8n8k4_c", "the f32 sums of mma.m8n8k4, its four products one under another", draw_m8n8k4_c},
};

}  // namespace

std::string list_layouts() {
  std::string text;
  for (const Entry& entry : kEntries) text += fmt::format("{:<20}{}\n", entry.name, entry.summary);
  return text;
}

Picture picture_of(const LayoutRequest& request) {
  if (const int bytes = request.element_bytes.value_or(1); bytes != 1 && bytes != 2 && bytes != 4 && bytes != 8) {
    fail("--element_bytes: {} is not one of 1, 2, 4, 8", bytes);
  }
  const std::string name = normalized(request.name);
  for (const Entry& entry : kEntries) {
    if (name != entry.name && name != normalized(entry.summary)) continue;
    Picture picture = entry.draw(request);
    picture.heading.insert(picture.heading.begin(), fmt::format("{}: {}", entry.name, entry.summary));
    return picture;
  }
  fail("'{}' is not a layout (see kukri layout --list)", request.name);
}

}  // namespace kukri::cli
