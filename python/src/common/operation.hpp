// The one way to run, plan and prepare an operation. Each file under ops/ registers its own.
#pragma once

#include <map>
#include <vector>

#include "python/src/common/device_context.hpp"

/// The body of an operation's `Fields`: a handle for each named field of its record in Python, in any order.
#define KUKRI_CALL_FIELDS(...) \
  nb::handle __VA_ARGS__;      \
  static constexpr const char* kNames = #__VA_ARGS__

namespace kukri::python {

struct Operation {
  const char* names;
  nb::object (*invoke)(const Operation&, Request, const nb::tuple& call);
  std::vector<size_t> places{};  ///< Of each name in a call's tuple. They are looked up once, when Python binds it.
};

inline std::map<std::string, Operation> operations;

/// A `Call` has a struct `Fields`, a constructor from a Request and those, which checks the arguments and adds the
/// results, `void run()`, and `size_t plan(bool prepares)`, which gives the bytes of workspace and reads no array.
template <class Call>
void add_operation(const char* name) {
  using Fields = typename Call::Fields;
  const auto invoke = [](const Operation& operation, Request request, const nb::tuple& values) -> nb::object {
    const size_t size = values.size();  // A tuple that ends early leaves the other fields None.
    const auto at = [&](size_t place) { return place < size ? PyTuple_GetItem(values.ptr(), place) : Py_None; };
    Call call(request, [&]<size_t... index>(std::index_sequence<index...>) {
      return Fields{at(operation.places[index])...};
    }(std::make_index_sequence<sizeof(Fields) / sizeof(nb::handle)>()));
    if (request.mode != Mode::run) {
      return nb::make_tuple(nb::tuple(request.results), call.plan(request.mode == Mode::prepare));
    }
    call.run();
    request.report_writes();
    return std::move(request.results);
  };
  operations[name] = {Fields::kNames, invoke};
}

/// A static one has `define` called when Python imports the module, to add operations and any helper functions.
struct Registration {
  explicit Registration(void (*function)(nb::module_&)) noexcept : define(function), next(std::exchange(first, this)) {}

  static inline const Registration* first = nullptr;
  void (*define)(nb::module_&);
  const Registration* next;
};

}  // namespace kukri::python
