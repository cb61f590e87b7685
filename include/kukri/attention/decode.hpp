// The forward pass for at most 16 rows, which is bound by memory. Each warp has 16 keys of each step.
#pragma once

#include <kukri/attention/ampere_forward.hpp>
#include <kukri/attention/merge.hpp>

namespace kukri::attention::detail {

template <Spec spec, class Change = KeepScore>
class Decode {
  using Forward = AmpereForward<spec, Change>;
  static constexpr int kWarps = spec.key_warps();
  static constexpr int kSize = spec.config.v_size;

 public:
  static constexpr arch::Launch kLaunch = spec.launch();

  static KUKRI_DEVICE void run(const Params& params, const Change& change = {}) {
    if (!spec.config.strided && arch::block_index() < params.schedule.early_blocks) {
      Scheduler<spec>::template visit_job<true>(params, arch::block_index(),
                                                [&](const Work& work) { prefetch(params, work); });
    }
    const int warp = tile::warp_index();
    Forward::attend(params, change, 0, 16 * warp,
                    [&](const Work& work, const Rows& /*rows*/, const Forward::Result& result) {
                      arch::sync_block();
                      share(warp, result);
                      arch::sync_block();
                      KUKRI_NO_UNROLL
                      for (int row = warp; row < 16; row += kWarps) finish(params, work, row);
                    });
  }

 private:
  /// Keeps memory busy while the kernel ahead ends. That one may still write the cache, the table and the lengths, so
  /// nothing but L2 keeps what is read here.
  static KUKRI_DEVICE void prefetch(const Params& params, const Work& work) {
    constexpr int kBytes = spec.config.fp8 != Fp8::none ? 1 : 2;
    constexpr int kLanes = 4;
    constexpr int kFetched = 64;  // What L2 reads from memory at a time.
    if (work.steps == 0) return;
    const int head = Scheduler<spec>::start(params, work).head;
    const int end = work.seen.begin + lesser(work.seen.length, params.schedule.early_keys);
    KUKRI_UNROLL_4
    for (int key = work.seen.begin + (arch::thread_index() / kLanes); key < end; key += kLaunch.threads / kLanes) {
      const Token token = streamed_token<spec>(params, work, head, key, page_of<spec, true>(params, work, key));
      KUKRI_UNROLL
      for (const Source& source : params.streamed) {
        const AnyConstTensor& tensor = source.tensor;
        const char* const line =
            static_cast<const char*>(tensor.data) + (kBytes * offset_of(tensor, token.batch, head, token.index));
        KUKRI_UNROLL
        for (int first = 0; first < kBytes * greater(spec.config.head_size, kSize); first += kLanes * kFetched) {
          const int byte = first + (kFetched * (arch::thread_index() % kLanes));
          if (token.real && byte < kBytes * tensor.size[1]) arch::prefetch_global_l2(line + byte);
        }
      }
    }
  }

  /// The warps' parts meet in the memory of the stages.
  static KUKRI_DEVICE arch::SharedAddress place(int warp, int row, int offset) {
    static_assert(4 * kWarps * 16 * part_floats(kSize) <= kLaunch.shared_bytes);
    return arch::shared_memory() + (4 * ((((16 * warp) + row) * part_floats(kSize)) + offset));
  }

  static KUKRI_DEVICE void share(int warp, const Forward::Result& result) {
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) {
      write_part(result, row, [&](int offset, const FloatPair& pair) {
        arch::st_shared(place(warp, (tile::lane_index() >> 2) + (8 * row), offset), pair);
      });
    }
  }

  static KUKRI_DEVICE void finish(const Params& params, const Work& work, int row) {
    const Row query = Scheduler<spec>::row_of(params, work, row);
    const int index = query.index;
    const int head = query.head;
    if (index >= work.rows.length) return;
    const float sink = work.padding ? -infinity() : sink_of(params.problem, head);
    Part::for_each(kSize, [&](Part part) {
      part.add<kWarps>(kWarps, [&](int warp) { return place(warp, row, 0); });
      if (work.partial) return part.store(params.problem.part(work.piece, head, index, kSize));
      part.store_output<ElementOf<spec.config.type>>(params.problem, params.results[1], work.batch, head,
                                                     work.rows.begin + index, sink);
    });
  }
};

}  // namespace kukri::attention::detail
