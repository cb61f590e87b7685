// The multistage kernel's tiles, dealt out over a list of unrelated products.
#pragma once

#include <kukri/gemm/list_params.hpp>
#include <kukri/gemm/multistage/kernel.hpp>

namespace kukri::gemm::detail {

/// `Functor` is a Formula whose only operand, if it has one, is C.
template <Spec spec, class Functor>
class ListKernel {
  using Tiles = MultistageKernel<spec, Functor>;

 public:
  static constexpr arch::Launch kLaunch = Tiles::kLaunch;

  static KUKRI_DEVICE void run(const ListParams& params) {
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    int index = 0;
    for (int tile = arch::block_index(); tile < params.tiles; tile += arch::block_count()) {
      while (tile >= params.products[index].end_tile) ++index;
      compute(params.products[index], tile - (index > 0 ? params.products[index - 1].end_tile : 0));
      arch::sync_block();
    }
  }

 private:
  static KUKRI_DEVICE AnyView view_of(const ListedMatrix& matrix, DataType type, Order order, int rows, int cols) {
    const bool by_rows = order == Order::row_major;
    return {matrix.data, type, {rows, cols, by_rows ? matrix.leading : 1, by_rows ? 1 : matrix.leading}};
  }
  static KUKRI_DEVICE bool is_aligned(const ListedMatrix& matrix, DataType type) {
    return matrix.leading * size_of(type) % 16 == 0;
  }
  static KUKRI_DEVICE tile::StridedSource source_of(const ListedMatrix& matrix, Operand operand, int rows, int cols) {
    const AnyView view = view_of(matrix, operand.type, operand.order, rows, cols);
    return {operand.order == Order::row_major ? view : view.transposed(), is_aligned(matrix, operand.type)};
  }
  static KUKRI_DEVICE epilogue::Output output_of(const ListedMatrix& matrix, DataType type, Order order,
                                                 const ListedProduct& product) {
    const AnyView view = view_of(matrix, type, order, product.m, product.n);
    return {.view = spec.config.swap ? view.transposed() : view, .aligned = is_aligned(matrix, type)};
  }

  static KUKRI_DEVICE void compute(const ListedProduct& product, int tile) {
    constexpr Extent kTile = spec.config.tile;
    constexpr epilogue::Declared kC = spec.operands[0];
    const tile::StridedSource a = source_of(product.a, spec.a, product.m, product.k);
    const tile::StridedSource b = source_of(product.b, spec.b, product.k, product.n);
    const epilogue::Output c = output_of(product.c, kC.type, kC.order, product);
    const epilogue::Output d = output_of(product.d, spec.d.type, spec.d.order, product);
    Functor functor{};
    functor.alpha = product.alpha;
    functor.beta = product.beta;

    const MatrixCoord size(static_cast<int>(d.view.rows), static_cast<int>(d.view.cols));
    const int down = ceil_div(size.row(), int{kTile.m});
    const MatrixCoord origin(tile % down * kTile.m, tile / down * kTile.n);
    const Work work{0, origin, size - origin, 0, greater(ceil_div(product.k, int{kTile.k}), 1), -1};
    Tiles::run_tile(spec.config.swap ? b : a, spec.config.swap ? a : b, d, functor, &c, work);
  }
};

}  // namespace kukri::gemm::detail
