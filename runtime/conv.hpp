// What kukri::convolve does, in steps that the command-line tool and the tests can take by themselves.
#pragma once

#include <optional>
#include <vector>

#include <kukri/conv/check.hpp>

#include "runtime/execute.hpp"

namespace kukri::runtime {

enum class Route : uint8_t {
  implicit,  ///< A GEMM kernel whose loader unfolds the images.
  plain,     ///< A filter of one tap that meets every pixel makes it a plain product of matrices.
  direct,    ///< Groups too narrow for a tile, on the CUDA cores. It has no configuration.
};

const char* name_of(Route route);

struct ConvPlan {
  Route route = Route::implicit;
  gemm::Config config{};

  bool operator==(const ConvPlan&) const = default;
};

// Each problem here has passed conv::detail::check(), or would but for null pointers, and has a d that is not empty.

/// The product of matrices that it is, if it can take Route::plain.
std::optional<gemm::detail::Problem> plain_product(const conv::detail::Problem& problem);

Status choose_plan(const conv::detail::Problem& problem, const DeviceInfo& device, ConvPlan& plan);

/// The planner's choice first, and then every other that can run. `backend` asks for Route::implicit on that one.
std::vector<ConvPlan> candidate_plans(const conv::detail::Problem& problem, const DeviceInfo& device,
                                      std::optional<gemm::Backend> backend = {});

/// Or why the plan cannot run the problem. It needs no GPU.
Status find_needs(const conv::detail::Problem& problem, const ConvPlan& plan, const DeviceInfo& target, Needs& needs);

/// It checks the problem itself, which may be empty.
Status execute(const conv::detail::Problem& problem, const ConvPlan& plan);

Status execute_on(const Platform& platform, const DeviceInfo& info, const conv::detail::Problem& problem,
                  const ConvPlan& plan);

}  // namespace kukri::runtime
