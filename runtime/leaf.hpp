// The kernels that the BLAS routines and the solvers have besides GEMM's, as values.
#pragma once

#include <kukri/blas/params.hpp>
#include <kukri/solver/params.hpp>
#include <kukri/solver/scaling_params.hpp>

namespace kukri::runtime {

struct Leaf {
  enum class Kind : uint8_t {
    copy,
    gemv,
    trsm,
    trmm,
    cholesky,
    lu_panel,
    lu_column,
    swap_rows,
    column_levels,
    rescale
  };

  struct Names {
    const char* folder;
    const char* header;
    const char* body;
    const char* params;
  };

  // The template arguments of the kernel's class. Numbers that it does not have are 0.
  Kind kind = Kind::copy;
  DataType type = DataType::f32;
  DataType from = DataType::f32;  ///< For a copy.
  int size = 0;                   ///< Cholesky's order, or the threads of an LU panel.
  int rows = 0;
  int blocks = 0;

  bool operator==(const Leaf&) const = default;

  [[nodiscard]] Names names() const {
    constexpr Names kNames[] = {{"blas", "copy", "Copy", "CopyParams"},
                                {"blas", "gemv", "Gemv", "GemvParams"},
                                {"blas", "triangular", "TriangularSolve", "TriangularParams"},
                                {"blas", "triangular", "TriangularMultiply", "TriangularParams"},
                                {"solver", "cholesky", "Cholesky", "PanelParams"},
                                {"solver", "lu_panel", "LuPanel", "PanelParams"},
                                {"solver", "lu_panel", "LuColumn", "PanelParams"},
                                {"solver", "swap_rows", "SwapRows", "SwapParams"},
                                {"solver", "scaling", "ColumnLevels", "LevelParams"},
                                {"solver", "scaling", "Rescale", "RescaleParams"}};
    return kNames[static_cast<int>(kind)];
  }

  [[nodiscard]] arch::Launch launch() const {
    switch (kind) {
      case Kind::copy:
        return blas::detail::CopyParams::launch(type);
      case Kind::gemv:
        return blas::detail::GemvParams::launch(type);
      case Kind::trsm:
      case Kind::trmm:
        return blas::detail::TriangularParams::launch(type);
      case Kind::cholesky:
        return solver::detail::CholeskyShape{type, size}.launch();
      case Kind::lu_panel:
        return solver::detail::LuShape{type, size, rows, blocks}.launch();
      case Kind::lu_column:
        return solver::detail::kLuColumnLaunch;
      case Kind::column_levels:
        return solver::detail::LevelParams::kLaunch;
      case Kind::rescale:
        return solver::detail::RescaleParams::kLaunch;
      case Kind::swap_rows:
        break;
    }
    return solver::detail::SwapParams::kLaunch;
  }
};

}  // namespace kukri::runtime
