// What an operation gives the suite in promises.hpp.
#pragma once

#include <concepts>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include <kukri/host/execution.hpp>
#include <kukri/host/options.hpp>

#include "runtime/exec/operation.hpp"

namespace kukri::test {

/// The calls that each promise is tested with. A test whose list is empty is skipped.
template <class Case>
struct PromiseCases {
  std::vector<Case> shapes{};     ///< Empty, odd, strided and misaligned.
  std::vector<Case> unread{};     ///< With NaNs in what must not be read, such as an operand whose coefficient is 0.
  std::vector<Case> deep_sums{};  ///< A 16-bit accumulator would get them wrong.
  std::vector<Case> rounding{};   ///< Their bits depend on the order of the sums.
  /// Between them they reach every kernel and every use of the workspace. None is empty.
  std::vector<Case> launching{};
  /// For threads, streams and graphs. Their memory is copied from call to call, so it may hold no addresses.
  std::vector<Case> concurrent{};
  std::vector<int> sm_limits{1, 3};  ///< For `launching`.
};

/// A call that is refused once `spoil` has changed it, with a message that holds `text`.
template <class Adapter>
struct BadCall {
  Adapter::Case given;
  StatusCode code;
  std::string text;
  std::function<void(Adapter&)> spoil;
};

/// An object is one call. It takes all the call's memory from the device that it is made with, and the seed changes
/// only the values of the inputs. A Case may have `fewest_sms()`, under which it is not run, and `needs_workspace()`.
template <class Adapter>
concept PromiseAdapter = std::constructible_from<Adapter, Device&, typename Adapter::Case, uint64_t> &&
                         requires(Adapter& call, const Adapter::Case& given, const Execution& execution, size_t& bytes,
                                  bool on_gpu, bool loads, std::ostream& out) {
                           out << given;
                           { Adapter::cases(on_gpu) } -> std::same_as<PromiseCases<typename Adapter::Case>>;
                           Adapter::bad_calls().front().spoil(call);
                           { call.run(execution) } -> std::same_as<Status>;
                           // The operation's query for its workspace, or with `loads` its prepare function.
                           { call.prepare(execution, loads, bytes) } -> std::same_as<Status>;
                           // The outputs are right, their guards intact and the inputs unchanged. It may come many
                           // times.
                           { call.check() } -> std::same_as<Status>;
                         };

inline Options with_execution(Options options, const Execution& execution) {
  options.max_sms = execution.max_sms;
  options.workspace = execution.workspace;
  options.stream = execution.stream;
  return options;
}

/// Adapter::prepare for a call with a given configuration.
template <class Op>
Status prepare_with(const typename Op::Problem& problem, const typename Op::Config& config, bool loads, size_t& bytes) {
  return runtime::with_device<Op>(problem, [&](const runtime::Platform& platform, const DeviceInfo& target) -> Status {
    runtime::Requirements needed;
    KUKRI_TRY(runtime::find_requirements<Op>(problem, config, target, needed));
    bytes = needed.workspace.bytes();
    return loads ? runtime::JitKernel::load_all(needed.kernels, platform, target.capability) : Status{};
  });
}

}  // namespace kukri::test
