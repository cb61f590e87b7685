// One call of attention with its memory, and its check against a reference in f64. It serves the template front's
// tests too, so it does not run the call.
#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <ostream>
#include <random>
#include <vector>

#include <kukri/attention/call.hpp>
#include <kukri/testing/matrix.hpp>
#include <kukri/testing/tensor.hpp>

namespace kukri::test {

enum class HeadLayout : uint8_t {
  heads_first,
  tokens_first,  ///< With gaps after each head.
  transposed,    ///< The tokens are contiguous, and nothing is aligned.
  shared,        ///< K and V have a stride of 0 along the batch.
};

struct AttentionShape {
  int batch = 1;
  int heads = 2;
  int kv_heads = 1;
  int queries = 70;
  int keys = 150;
  int size = 64;
  int v_size = size;
};

struct AttentionCase {
  AttentionShape shape{};
  bool backward = false;  ///< After the forward pass.
  DataType type = DataType::f16;
  HeadLayout layout = HeadLayout::heads_first;
  double scale = NAN;
  bool causal = false;
  bool bottom_right = false;
  Window window{};
  double softcap = 0;
  bool alibi = false;  ///< The trial's expression changes the scores.
  std::optional<DataType> mask{};
  bool mask_per_query = true;
  bool sinks = false;
  double dropout = 0;
  std::vector<int> q_offsets{};
  std::vector<int> k_offsets{};
  std::vector<int> lengths{};
  int page_size = 0;
  std::optional<DataType> fp8{};

  friend std::ostream& operator<<(std::ostream& out, const AttentionCase& given) {
    const AttentionShape& s = given.shape;
    return out << (given.backward ? "backward " : "forward ") << s.batch << " x " << s.heads << "/" << s.kv_heads
               << " x " << s.queries << " x " << s.keys << " x " << s.size << "/" << s.v_size << " "
               << name_of(given.type) << (given.causal ? " causal" : "") << (given.mask ? " masked" : "")
               << " in layout " << static_cast<int>(given.layout);
  }
};

/// Philox2x32-10, as its paper has it.
inline std::pair<uint32_t, uint32_t> reference_philox(uint32_t left, uint32_t right, uint32_t key) {
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t product = left * uint64_t{0xd256d193};
    std::tie(left, right) = std::pair(static_cast<uint32_t>(product >> 32) ^ (key + (round * 0x9e3779b9)) ^ right,
                                      static_cast<uint32_t>(product));
  }
  return {left, right};
}

/// All that no query may see stays NaN: padding, unused slots and pages, and pages outside a window.
class AttentionTrial {
 public:
  /// It is not a mere sum, so the backward pass has to differentiate it.
  static constexpr const char* kAlibi = "x * 0.75f - slope * abs(query - key)";

  AttentionTrial(Device& device, const AttentionCase& stated, uint64_t seed = 0);

  Status check();

  const AttentionCase given;
  Attention call;
  AttentionGradients gradients;

 private:
  using Tensor = testing::GuardedTensor;

  struct Sequence {
    int number, batch, first_query, queries, first_key, keys;
  };
  /// A sum, and that of its terms' magnitudes.
  struct Sum {
    double value = 0;
    double magnitude = 0;

    void add(double term, double size) {
      value += term;
      magnitude += std::abs(size);
    }
  };
  /// Of one query and one key.
  struct Pair {
    double score = -INFINITY;
    double slope = 0;  ///< Of the score by the product.
    double weight = 0;
    double kept = 1;
  };
  /// In the order of a packed tensor of (batch, heads, tokens, size).
  struct Wanted {
    std::vector<Sum> out, lse, dq, dk, dv, dmask, dsinks;
  };

  [[nodiscard]] Tensor make(Device& device, DataType type, int batch, int heads, int tokens, int size,
                            bool shares = false) const;
  [[nodiscard]] Tensor make_cache(Device& device, int size) const;
  [[nodiscard]] int table_cols() const;
  [[nodiscard]] std::vector<Sequence> sequences() const;
  [[nodiscard]] bool sees(const Sequence& sequence, int query, int key) const;
  /// The batch and the token of K and V.
  [[nodiscard]] std::pair<int, int> place_of(const Sequence& sequence, int key) const;
  void fill(uint64_t seed);
  void fill_heads(const Sequence& sequence, const std::function<double()>& draw);
  void describe();
  [[nodiscard]] Pair pair_of(const Sequence& sequence, int head, int query, int key) const;
  void attend(const Sequence& sequence, int head, int query, Wanted& wanted) const;
  void differentiate(const Sequence& sequence, int head, int query, const std::vector<Pair>& pairs,
                     Wanted& wanted) const;
  Status compare(const char* name, Tensor& found, const std::vector<Sum>& wanted) const;

  Tensor q_, k_, v_, out_, dout_, dq_, dk_, dv_, mask_, dmask_, slopes_, lse_, dlse_, dsinks_;
  testing::Matrix sinks_, seed_, q_offsets_, k_offsets_, lengths_, table_, scales_;
};

}  // namespace kukri::test
