// A part is one query's result over some of its keys: the sums, and then the largest score and the total weight
// relative to that. Parts are combined in a fixed order.
#pragma once

#include <kukri/attention/ranges.hpp>
#include <kukri/attention/softmax.hpp>

namespace kukri::attention::detail {

/// A warp's view of a part, in which each lane has four columns.
class Part {
 public:
  using Quad = Fragment<float, 4>;

  /// Calls `visit(part)` with an empty part for each 128 of `v_size` columns.
  template <class Visit>
  static KUKRI_DEVICE void for_each(int v_size, Visit visit) {
    KUKRI_NO_UNROLL
    for (int first = 0; first < v_size; first += 4 * arch::kWarpThreads)
      visit(Part(first + (4 * tile::lane_index()), v_size));
  }

  /// Takes in `count` others, or the first `most` of them. `start(i)` is that of part i, in global or shared memory.
  /// All loads are under way before the first is used.
  template <int most, class Start>
  KUKRI_DEVICE void add(int count, Start start) {
    const int mine = tile::lane_index() % most;
    FloatPair ends{{-infinity(), 0}};
    if (mine < count) ends = read<FloatPair>(start(mine), v_size_);
    Quad added[most] = {};
    KUKRI_UNROLL
    for (int i = 0; i < most; ++i) {
      if (i < count && col_ < v_size_) added[i] = read<Quad>(start(i), col_);
    }
    const float top =
        fmaxf(top_, tile::detail::reduce_lanes<most>(ends[0], [](float x, float y) { return fmaxf(x, y); }));
    const float kept = weight_below(top_, top);
    const float weight = weight_below(ends[0], top);
    top_ = top;
    total_ = (total_ * kept) + tile::detail::sum_lanes<most>(weight * ends[1]);
    KUKRI_UNROLL
    for (int j = 0; j < 4; ++j) sums_[j] *= kept;
    KUKRI_UNROLL
    for (int i = 0; i < most; ++i) {
      const float factor = arch::shfl_sync(weight, i);
      KUKRI_UNROLL
      for (int j = 0; j < 4; ++j) sums_[j] += factor * added[i][j];
    }
  }

  KUKRI_DEVICE void store(float* to) const {
    if (col_ < v_size_) arch::st_global(to + col_, sums_);
    if (col_ == 0) arch::st_global(to + v_size_, FloatPair{{top_, total_}});
  }

  /// For a part that has all the query's keys.
  template <class T>
  KUKRI_DEVICE void store_output(const Problem& problem, const AnyTensor& out, int batch, int head, int token,
                                 float sink) const {
    const Conclusion end(top_, total_, sink);
    T* const first = static_cast<T*>(out.data) + offset_of(out, batch, head, token);
    KUKRI_UNROLL
    for (int j = 0; j < 4 && col_ < out.size[1]; ++j) {
      arch::st_global(first + ((col_ + j) * out.stride[1]),
                      NumericConverter<T, float>::convert(sums_[j] * end.factor()));
    }
    if (col_ == 0) end.store_lse(problem, batch, head, token);
  }

 private:
  KUKRI_DEVICE Part(int col, int v_size) : col_(col), v_size_(v_size) {}

  template <class T>
  static KUKRI_DEVICE T read(const float* part, int offset) {
    return arch::ld_global<T>(part + offset);
  }
  template <class T>
  static KUKRI_DEVICE T read(arch::SharedAddress part, int offset) {
    return arch::ld_shared<T>(part + (4 * offset));
  }

  int col_;
  int v_size_;
  Quad sums_{};
  float top_ = -infinity();
  float total_ = 0;
};

/// For the parts that a sequence's pieces have left. A warp takes a query.
template <DataType type>
struct MergeKernel {
  static constexpr arch::Launch kLaunch = MergeParams::kLaunch;

  static KUKRI_DEVICE void run(const MergeParams& params) {
    const Problem& problem = params.problem;
    // The forward kernel lets this one start only near its own end, when the lengths have long been final.
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    const Ranges<true, false> ranges(problem, params.cuts);
    for (int64_t job = arch::block_index(); job < params.jobs(); job += arch::block_count()) {
      const int64_t wanted = (job * MergeParams::kWarps) + tile::warp_index();
      const int row = static_cast<int>(lesser(wanted, problem.rows() - 1));
      const int token = row % problem.queries;
      const int head = row / problem.queries % problem.heads;
      const int batch = row / problem.queries / problem.heads;
      const Span pieces = ranges.pieces_of(batch);
      arch::griddepcontrol_wait();
      if (wanted == row && pieces.length > 1) merge(params, pieces, batch, head, token);
    }
  }

 private:
  static KUKRI_DEVICE void merge(const MergeParams& params, const Span& pieces, int batch, int head, int token) {
    const Problem& problem = params.problem;
    const float sink = sink_of(problem, head);
    Part::for_each(params.v_size, [&](Part part) {
      int first = 0;
      const auto start = [&](int i) { return problem.part(pieces.begin + first + i, head, token, params.v_size); };
      KUKRI_NO_UNROLL
      for (; pieces.length - first > 8; first += 32) part.add<32>(pieces.length - first, start);
      if (first < pieces.length) part.add<8>(pieces.length - first, start);
      part.store_output<ElementOf<type>>(problem, params.out, batch, head, token, sink);
    });
  }
};

}  // namespace kukri::attention::detail
