#include "runtime/ops/gemm/cost_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include <kukri/gemm/launch.hpp>

namespace kukri::runtime {
namespace {

using gemm::detail::blocks_in;

// As bench/planner/fit_planner.cpp prints it, for an H200.
// clang-format off
constexpr CostModel kLayerModel{1.17, 0.307, 0.0869, 0.00107, 1.65e+03, 0.192, 1.33, 0.186, 0.0109, 0.833, 2.79e+05, 5.42, 1.96e+07, 2.05, 2.13, 0.975, 0.0826, 0.726, 0.36, 0.284, 1.99, 1, 0.0971, 7.44e+04, 6.48e+06, 0.0522, 2.13e+04, 1.37e+06, 7.64e+03, 1.88e+06, 25.2, 1.18, 0.94, 0.348, 0.163, 1.92e+04, 0.803, 0.325, 1.58e+06, 1.9, 3.71, 2.15, 2.94e+04, 0.165, 0.505, 1.59, 1.31, 0.131, 1.02, 0.00608, 28.9, 37, 28.7, 62.4, 0.411, 3.95, 0.105, 0.119, 0.498, 0.316, 0.123, 0.515, 0.0641, 1.29, 0.779};
// clang-format on

/// The time of two things that overlap, but less than perfectly when they are about as long.
double overlapped(double first, double second) {
  const auto eighth_power = [](double x) { return x * x * x * x * x * x * x * x; };
  return std::sqrt(std::sqrt(std::sqrt(eighth_power(first) + eighth_power(second))));
}

/// The tiles of `height` rows that all the groups are expected to take. Random cuts give geometric sizes.
double expected_tiles(const gemm::detail::Problem& problem, int height) {
  const Geometry d = problem.results();
  const auto groups = static_cast<double>(d.batch_count);
  const double rows = static_cast<double>(d.rows) * (problem.grouping() == Grouping::slots ? groups / 2 : 1);
  const double longer = rows / (rows + groups);
  return std::max(std::min(groups * longer / (1 - std::pow(longer, height)), std::ceil(rows / height) + groups - 1),
                  1.0);
}

class Estimator {
 public:
  Estimator(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device,
            const CostModel& model, double repeats)
      : problem_(problem),
        config_(config),
        device_(device),
        model_(model),
        spec_(gemm::detail::spec_of(problem, config)),
        traits_(spec_),
        decomposition_(expected_decomposition(problem, config, device)),
        blocks_(blocks_in(config.cluster)),
        size_(size_of(problem.a.type)),
        bytes_of_a_(distinct_bytes(problem.a) / std::max(repeats, 1.0)) {
    const auto [m, n, k] = decomposition_.extent;
    rows_ = 1.0 * m / (ceil_div(m, config.tile.m * config.cluster.m) * config.cluster.m);
    cols_ = 1.0 * n / (ceil_div(n, config.tile.n * config.cluster.n) * config.cluster.n);
    straddles_[config.swap ? 1 : 0] = straddles_lines(problem.a);
    straddles_[config.swap ? 0 : 1] = straddles_lines(problem.b);
    // Half-lines take twice the requests too.
    const tile::OperandTile& b = traits_.main_loop.b;
    if (b.storage().width < 128 || (b.major == arch::Major::mn && config.tile.n * size_ % 128 != 0))
      straddles_[1] = true;
    depth_ = problem.grouping() == Grouping::depth ? config.tile.k : 1.0 * k / std::max(decomposition_.steps, 1);
  }

  Estimate run() {
    const gemm::detail::StreamK& stream_k = decomposition_.stream_k;
    const int wave = clusters_at_once(decomposition_, config_, device_);
    const double steps = std::max(ceil_div(decomposition_.steps, config_.cluster.k), 1);
    const int full_waves = stream_k.first_tile() / wave;
    add_waves(full_waves, wave, steps);
    if (stream_k.first_tile() % wave != 0) add_waves(1, stream_k.first_tile() % wave, steps);
    if (stream_k.tiles() > 0) add_stream_k(wave);
    if (config_.cluster.k > 1) {
      // The reduction takes place in the stages, so each further tile starts with an empty ring.
      const double each = model_.exchange + (traits_.reduction.bytes() * used_share() / model_.exchange_rate);
      result_.combine = (std::ceil(1.0 * decomposition_.tiles / wave) * (each + model_.latency)) - model_.latency;
    }
    if (!by_tma()) result_.store += model_.direct_launch;
    const epilogue::OutputTile& d = traits_.finisher.d;
    if (d.buffers > 0) result_.store += model_.one_buffer * (ceil_div(d.chunks(), d.buffers) - 1);
    result_.waves = 1.0 * decomposition_.tiles / wave;
    result_.memory = memory_time();
    result_.repack = estimate_repack(problem_, spec_, device_, model_);
    result_.microseconds =
        launch_time() + overlapped(busy_, result_.memory) + result_.store + result_.combine + result_.repack;
    return result_;
  }

 private:
  [[nodiscard]] bool by_tma() const {
    return !is_complex(problem_.d.type) && tma_reaches(problem_.d, detail::order_of(problem_.d));
  }

  /// Of the columns that the kernel has room for.
  [[nodiscard]] double used_share() const { return 1.0 * config_.tile.n / traits_.finisher.d.cols; }

  [[nodiscard]] double launch_time() const {
    const double jobs = decomposition_.stream_k.first_tile() + decomposition_.stream_k.shares();
    return model_.launch + (config_.widest != 0 ? model_.narrowing : 0) +
           (2 * jobs > decomposition_.wave ? model_.wide_launch : 0) +
           (model_.cold_code * traits_.main_loop.accumulator_registers()) +
           (model_.cluster_launch * (std::bit_width(static_cast<unsigned>(blocks_)) - 1));
  }

  /// `count` times over, `clusters` clusters each sum `steps` steps of a tile and store it.
  void add_waves(int count, int clusters, double steps, bool stores = true) {
    if (count == 0) return;
    const double sms = 1.0 * clusters * blocks_;
    const double crowd = std::ceil(sms / device_.sm_count);  // Blocks on one SM.
    const double at_work = sms / crowd / device_.sm_count;
    const double multiply = steps * crowd * multiply_time(crowd) *
                            (1 + (model_.product_throttle * at_work * rows_ * cols_ / config_.tile.m / config_.tile.n));
    const double load = (steps + (stores ? traits_.finisher.staging.stages() : 0)) * load_time(sms) *
                        (crowd > 1 && config_.unaligned ? model_.word_crowding : 1) *
                        (traits_.consumers == 1 ? 1 + model_.lone_load : 1);
    const bool alternates = config_.schedule == gemm::Schedule::pingpong;
    const double hidden = blocks_ > 1 ? model_.paired_throttle : model_.hidden_throttle;
    const double throttle =
        model_.load_throttle * (alternates && decomposition_.tiles > decomposition_.wave ? hidden : 1);
    const double main_loop =
        overlapped(overlapped(multiply, load), steps * model_.least_step) +
        (throttle * std::min(multiply, load) * at_work) +
        (steps * (model_.step + (model_.multicast * ((config_.cluster.m * config_.cluster.n) - 1))));
    const double store = stores ? store_time(sms, count > 1 ? traits_.consumers : traits_.readers) : 0;
    const double gap = stores ? gap_time(main_loop, store) : model_.tile * (alternates ? model_.hidden_tile : 1);
    // Each tile's store overlaps the next one's main loop.
    busy_ += (started_ ? overlapped(main_loop + gap, result_.store) : main_loop) +
             ((count - 1) * overlapped(overlapped(main_loop + gap, store), model_.least_tile));
    started_ = true;
    result_.multiply += count * multiply;
    result_.load += count * load;
    result_.store = store + (stores ? functor_time() : 0);
  }

  /// Each SM issues four instructions a clock, and a quarter of one if it is an exponential or a reciprocal.
  [[nodiscard]] double functor_time() const {
    constexpr double kActivations[] = {0, 2, 20, 20, 20, 20, 20, 20};
    const Options& options = problem_.options;
    const double instructions = kActivations[static_cast<int>(options.activation)] +
                                (spec_.operands.count * spec_.halves()) + (options.epilogue.text != nullptr ? 8 : 0);
    return instructions * config_.tile.m * config_.tile.n / config_.cluster.k / 128 / model_.clock;
  }

  /// Between one tile's last product and the next one's first.
  [[nodiscard]] double gap_time(double main_loop, double store) const {
    if (config_.schedule == gemm::Schedule::cooperative) {
      const double unheld = 1 - (1.0 * traits_.finisher.d.held / traits_.finisher.d.chunks());
      return model_.tile + (model_.unheld_store * unheld * store) + functor_time();
    }
    // One consumer finishes a tile alone. With matrix operands it holds up the ring, and so the other consumer.
    if (traits_.finisher.staging.stages() > 0) return model_.tile + store + (2 * functor_time());
    return (model_.tile * model_.hidden_tile) + std::max(functor_time() + model_.tile - main_loop, 0.0);
  }

  void add_stream_k(int wave) {
    const gemm::detail::StreamK& stream_k = decomposition_.stream_k;
    const double steps = std::ceil(1.0 * stream_k.tiles() * decomposition_.steps / stream_k.shares());
    const double before = busy_;
    add_waves(ceil_div(stream_k.shares(), wave), std::min(stream_k.shares(), wave), steps, false);
    busy_ = before + overlapped(busy_ - before, scattered_bytes() / memory_rate());
    const int slices = stream_k.shares() % stream_k.tiles() == 0 ? stream_k.shares() : stream_k.partials();
    const double each = 1.0 * std::max(size_, 4) * std::min<double>(config_.tile.m, 16 * std::ceil(rows_ / 16)) *
                        config_.tile.n * spec_.halves();
    const double all = each * slices * blocks_;
    result_.combine = model_.split_k_reduce + (model_.slice_batch * std::ceil(slices / 8.0 / stream_k.tiles())) +
                      (ceil_div(slices, stream_k.shares()) * each / model_.store_rate) +
                      (all / model_.slice_rate * (1 + (model_.slice_crowding * all / device_.l2_bytes)));
  }

  /// A wgmma takes 32 bytes of K in n / 2 clocks, unless reading its operands at 128 bytes a clock takes longer.
  [[nodiscard]] double multiply_time(double crowd) const {
    const gemm::detail::HopperTraits traits =
        config_.widest == 0 ? traits_ : gemm::detail::HopperTraits(spec_.only_for(config_.tile.n));
    const tile::detail::MainLoopConfig& loop = traits.main_loop;
    const int m = loop.a.extent;
    const int n = loop.b.extent;
    const double strips = m / 64.0 * (is_complex(loop.a.type) ? 2 : 1);
    if (loop.dequantizes()) {
      const double expansion = traits_.readers * crowd > 1 ? model_.expansion : model_.lone_expansion;
      if (size_ == 1) return byte_expansion_clocks(loop, expansion, crowd) / model_.clock;
      return ((strips * std::hypot(n / 2.0, expansion) * config_.tile.k / 16) + (model_.expansion_step / crowd)) /
             model_.clock;
    }
    const double passes = loop.splits() ? 3 : 1;
    const double reads_of_a = loop.a_in_registers() ? 1 / passes : loop.parts;
    const double shared_memory = ((strips * ((64 * reads_of_a) + n)) + (model_.fill_share * (m + n))) / 4;
    const double clocks =
        overlapped(std::max(strips * n / 2, shared_memory), model_.wgmma_clocks) * passes * config_.tile.k * size_ / 32;
    if (!loop.synchronous()) return clocks / model_.clock;

    // A warpgroup's pauses come between its own products, and under those of the others.
    const double batches = 1.0 * config_.tile.k / loop.depth() * loop.strips * loop.parts;
    const double promotion = loop.overlapped ? 0 : traits.needs.consumer_registers * (loop.splits() ? 2 : 1);
    const double each = model_.pause + promotion + (model_.swapped_scales * loop.column_scales());
    const double alone = (clocks / traits_.readers) + (batches * each);
    return (std::max(clocks, alone) + (model_.paused_loss * batches * each)) / model_.clock;
  }

  /// Of a step whose weights become e4m3 or s8. The factors on the clocks of a 16-bit `expansion` come from counts of
  /// instructions, for the lookups and for each group's tables, and are not fitted.
  [[nodiscard]] double byte_expansion_clocks(const tile::detail::MainLoopConfig& loop, double expansion,
                                             double crowd) const {
    const double each = expansion * (1.6 + (0.3 * WeightFormat::kBlockDepth / loop.packed.group));
    const double product = loop.b.extent / 2.0;
    const double wgmmas = loop.strips * config_.tile.k / 32.0;  // Of one warpgroup.
    const double together = (traits_.readers * wgmmas * std::hypot(product, each)) + (model_.expansion_step / crowd);
    if (!loop.promotes()) return together;
    // A warpgroup then expands, multiplies and promotes in turn, four wgmmas at a time.
    return std::max(together, wgmmas * (each + product + ((product + (loop.parts * model_.pause)) / 4)) / crowd);
  }

  /// The bytes of packed weights, over those of plain ones.
  [[nodiscard]] double weight_share() const {
    return problem_.packed() ? problem_.options.packing.format.block_bytes() /
                                   (1.0 * size_ * WeightFormat::kPanelCols * WeightFormat::kBlockDepth)
                             : 1;
  }

  [[nodiscard]] int loaded_cols() const {
    return config_.widest == 0 ? config_.tile.n : traits_.tile_of_b_for(config_, config_.tile.n).extent;
  }

  [[nodiscard]] double load_time(double sms) const {
    const auto [m, n, k] = config_.tile;
    const tile::detail::MainLoopConfig& loop = traits_.main_loop;
    const auto weigh = [&](double rows, double cols, double straddled) {
      return ((rows * loop.a.halves * weight_share() * (straddles_[0] ? straddled : 1)) +
              (cols * loop.b.halves * (loop.splits() ? 1.5 : 1) * (straddles_[1] ? straddled : 1))) *
             size_;
    };
    const double into_sm = weigh(std::min(m, decomposition_.extent.m), std::min(loaded_cols(), decomposition_.extent.n),
                                 model_.straddled_sm) *
                           (depth_ + (model_.padding * (k - depth_))) / model_.sm_rate;
    const double from_l2 =
        sms * weigh(rows_ / config_.cluster.n, cols_ * loaded_cols() / n / config_.cluster.m, model_.straddled_l2) *
        depth_ / model_.l2_rate * (config_.cluster.k > 1 ? model_.cluster_crowding : 1);
    return overlapped(overlapped(config_.unaligned ? word_time() : into_sm, from_l2),
                      model_.latency / (traits_.ring_for(config_, n).stages - 1));
  }

  /// Of a step. See tile::UnalignedLoader.
  [[nodiscard]] double word_time() const {
    constexpr double kPieceBytes = 2048;
    double copied = 0;
    double relayed = 0;
    for (const bool is_b : {false, true}) {
      const AnyConstView& view = is_b == config_.swap ? problem_.a : problem_.b;
      if (tma_reaches(view, detail::order_of(view))) continue;
      const double bytes = (is_b ? cols_ : rows_) * config_.tile.k * size_;
      if (has_aligned_words(view)) {
        copied += bytes;
      } else {
        relayed += std::ceil(bytes / kPieceBytes) / 3;
      }
    }
    return model_.word_step + (copied / model_.word_rate) + (relayed * model_.relay);
  }

  /// `writers` consumers of each SM store at once.
  [[nodiscard]] double store_time(double sms, int writers) const {
    const double size = size_of(problem_.d.type);
    // A tile's last chunk may repeat some of the one before.
    const epilogue::OutputTile& d = traits_.finisher.d;
    const double repeats = 1.0 * d.chunks_per_strip() * d.chunk_cols() / d.cols;
    const double bytes = rows_ * cols_ * size * (1 + (model_.repeated_store * (repeats - 1))) / config_.cluster.k;
    if (!by_tma()) {
      const double row = size * (traits_.finisher.d.order == Order::row_major ? cols_ : std::min(rows_, 16.0)) *
                         (blocks_ > 1 ? model_.direct_in_step : 1);
      const bool by_sectors = traits_.finisher.d.by_sectors();
      const double idle_warps = std::clamp(config_.tile.m / rows_, 1.0, 4.0);  // They leave the others no faster.
      return overlapped(idle_warps * bytes / (writers * (by_sectors ? model_.sector_rate : model_.direct_rate)),
                        sms * bytes * (1 + (model_.direct_row / row)) /
                            (by_sectors ? model_.all_sector_rate : model_.all_direct_rate));
    }
    const bool ragged = d.order == Order::row_major && config_.tile.n * size_of(d.type) % 32 != 0;
    const double slowdown =
        1 + (model_.narrow_store * ((128.0 / d.buffer().width) - 1)) + (ragged ? model_.ragged_store : 0);
    return slowdown * overlapped(bytes / model_.store_rate, sms * bytes / model_.all_store_rate);
  }

  /// What stream-K reads from memory, since its tiles cannot share what they load.
  [[nodiscard]] double scattered_bytes() const {
    const gemm::detail::StreamK& stream_k = decomposition_.stream_k;
    if (stream_k.tiles() == 0 || stream_k.shares() % stream_k.tiles() == 0) return 0;
    const double each = ((rows_ * config_.cluster.m) + (cols_ * config_.cluster.n)) * decomposition_.extent.k * size_;
    const double distinct = bytes_of_a_ + bytes_of_b(problem_);
    return model_.scattered * stream_k.tiles() * each *
           -std::expm1(-model_.scatter_onset * distinct / device_.l2_bytes);
  }

  /// The last wave's results are still in L2 when the kernel ends.
  [[nodiscard]] double memory_time() const {
    const auto [m, n, k] = decomposition_.extent;
    const bool drifts = problem_.groups_rows() && !config_.swap;
    const bool alternates = config_.schedule == gemm::Schedule::pingpong;
    const double again = model_.read_again * (drifts && !alternates ? model_.drift : 1);
    const auto reads = [&](double bytes, double readers) {
      return k == 0 ? 0 : bytes * (1 + (again * std::log2(std::min(readers, 8.0))));
    };
    const int across = ceil_div(n, config_.tile.n * config_.cluster.n);
    const int down = ceil_div(m, config_.tile.m * config_.cluster.m);
    double of_b = bytes_of_b(problem_) * (problem_.packed() ? size_ * weight_share() : 1);
    double readers_of_b = config_.swap ? across : down;
    if (problem_.groups_rows()) {  // Empty groups read nothing.
      const double used = expected_tiles(problem_, static_cast<int>(kMaxExtent));
      of_b *= used / static_cast<double>(problem_.results().batch_count);
      readers_of_b = std::max(decomposition_.tiles / used / (config_.swap ? down : across), 1.0);
    }
    const double missed = drifts && alternates ? -std::expm1(-1.0 * k * size_ / model_.drift_depth) : 0;
    const double read = reads(bytes_of_a_, config_.swap ? down : across) +
                        std::max(reads(of_b, readers_of_b), of_b * missed * readers_of_b);
    const double written =
        distinct_bytes(problem_.d) * std::max(1 - (1.0 * decomposition_.wave / decomposition_.tiles), 0.0);
    const bool narrow = config_.tile.k * size_ <= 128 && decomposition_.steps > 1;
    const double jobs = decomposition_.stream_k.first_tile() + decomposition_.stream_k.shares();
    const double idle = 1 - (jobs / decomposition_.wave / std::ceil(jobs / decomposition_.wave));
    return ((read * (narrow ? 1 + model_.narrow_rows : 1)) + written) * (1 + (model_.idle_sms * idle)) *
           (config_.unaligned ? model_.word_memory : 1) / memory_rate();
  }

  [[nodiscard]] double memory_rate() const { return model_.memory_share * 1e3 * std::max(device_.memory_gb_per_s, 1); }

  const gemm::detail::Problem& problem_;
  const gemm::Config& config_;
  const DeviceInfo& device_;
  const CostModel& model_;
  gemm::detail::Spec spec_;
  gemm::detail::HopperTraits traits_;
  gemm::detail::Decomposition decomposition_;
  int blocks_;
  int size_;
  double bytes_of_a_;
  double rows_ = 0;  ///< How much of the average tile and step lies inside the matrices.
  double cols_ = 0;
  double depth_ = 0;
  bool straddles_[2] = {};  ///< For the kernel's A and B.
  double busy_ = 0;         ///< Until the last main loop ends.
  bool started_ = false;
  Estimate result_;
};

}  // namespace

bool is_plain_layer(const gemm::detail::Problem& problem) {
  return size_of(problem.a.type) <= 2 && !problem.needs_wide_sums() && problem.grouping() == Grouping::none &&
         !problem.mode.lower && problem.mode.square == 0;
}

const CostModel& layer_model() { return kLayerModel; }

double distinct_bytes(const AnyConstView& view) {
  return static_cast<double>(view.rows * view.cols) *
         static_cast<double>(detail::shares_matrix(view) ? 1 : view.batch_count) * size_of(view.type);
}

double bytes_of_b(const gemm::detail::Problem& problem) { return distinct_bytes(problem.b) * problem.parts_of_b(); }

bool straddles_lines(const AnyConstView& view) {
  const Order order = detail::order_of(view);
  const int64_t leading = order == Order::row_major ? view.row_stride : view.col_stride;
  return tma_reaches(view, order) && leading * size_of(view.type) % 128 != 0;
}

bool has_unaligned_operand(const gemm::detail::Problem& problem) {
  const auto unaligned = [](const AnyConstView& view) { return !tma_reaches(view, detail::order_of(view)); };
  return problem.depth() > 0 && (unaligned(problem.a) || unaligned(problem.b));
}

bool has_aligned_words(const AnyConstView& view) {
  const int64_t leading = detail::order_of(view) == Order::row_major ? view.row_stride : view.col_stride;
  const int64_t steps = leading | (detail::shares_matrix(view) ? 0 : view.batch_stride);
  return steps * size_of(view.type) % 4 == 0;
}

int clusters_at_once(const gemm::detail::Decomposition& decomposition, const gemm::Config& config,
                     const DeviceInfo& device) {
  const int blocks = blocks_in(config.cluster);
  return blocks <= 2 ? decomposition.wave : std::clamp(device.sm_count * 10 / 11 / blocks, 1, decomposition.wave);
}

gemm::detail::Decomposition expected_decomposition(const gemm::detail::Problem& problem, const gemm::Config& config,
                                                   const DeviceInfo& device) {
  gemm::detail::Decomposition decomposition(problem, config, device);
  if (problem.grouping() == Grouping::depth) decomposition.steps = (decomposition.steps / decomposition.batches) + 1;
  if (problem.mode.square != 0) {  // The tiles have half of K on average, but the deepest has all of it.
    const double share = std::clamp(1.0 * decomposition.wave / decomposition.tiles, 0.5, 1.0);
    decomposition.steps = static_cast<int>(std::ceil(share * decomposition.steps));
  }
  if (!problem.groups_rows()) return decomposition;
  const int height = config.swap ? config.tile.n * config.cluster.n : config.tile.m * config.cluster.m;
  const int width = config.swap ? config.tile.m * config.cluster.m : config.tile.n * config.cluster.n;
  const double tiles = expected_tiles(problem, height) * static_cast<double>(ceil_div<int64_t>(problem.d.cols, width));
  decomposition.tiles = static_cast<int>(std::min<double>(std::round(tiles), kMaxExtent));
  decomposition.stream_k = gemm::detail::StreamK(decomposition.tiles, decomposition.steps, decomposition.wave, 1);
  return decomposition;
}

double estimate_repack(const gemm::detail::Problem& problem, const gemm::detail::Spec& spec, const DeviceInfo& device,
                       const CostModel& model) {
  const auto bytes = static_cast<double>(gemm::detail::Repacking(problem, spec).bytes());
  return bytes == 0 ? 0
                    : model.repack + (model.repack_passes * bytes /
                                      (model.memory_share * 1e3 * std::max(device.memory_gb_per_s, 1)));
}

Estimate estimate(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device,
                  const CostModel& model, double repeats) {
  return Estimator(problem, config, device, model, repeats).run();
}

}  // namespace kukri::runtime
