// A BLAS routine or a solver for any framework. `keywords` holds the fields of RoutineOptions in kukri/_options.py.
#pragma once

#include "python/src/framework.hpp"

namespace kukri::python {

/// Gives the matrix that it wrote, and then the routine's record and info, if it has them.
nb::object routine(const Framework& framework, const nb::tuple& keywords);

/// For a call without `out`: the shape and the dtype of each of those results, and the bytes of workspace.
nb::tuple plan_routine(const Framework& framework, const nb::tuple& keywords);

}  // namespace kukri::python
