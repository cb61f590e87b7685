#include "scene.hpp"

#include <cmath>
#include <cstring>

#include <kukri/runtime.hpp>

#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::test {
namespace {

constexpr int64_t kGuardBytes = 4096;

uint32_t mixed(uint32_t hash, int64_t word) {
  hash = (hash + static_cast<uint32_t>(word)) * 0x9e3779b1U;
  hash = (hash ^ (hash >> 15)) * 0x85ebca77U;
  return hash ^ (hash >> 13);
}

void print(std::ostream& out, const char* name, const Placement& placement) {
  const auto& [type, order, step, padded, gap, flipped, offset, batching] = placement;
  constexpr const char* kBatchings[] = {"strided", "backwards", "pointers", "zero_stride", "single"};
  out << "\n"
      << name << ": " << name_of(type) << (order == Order::row_major ? " by rows" : " by columns") << ", step " << step
      << (padded ? ", padded" : "") << ", gap " << gap << (flipped ? ", flipped" : "") << ", offset " << offset << ", "
      << kBatchings[static_cast<int>(batching)];
}

Status check_unchanged(const char* name, const Arena& input) {
  std::vector<uint8_t> bytes;
  KUKRI_TRY(input.download(bytes));
  return bytes == input.image() ? Status{} : Status::error(StatusCode::device_error, "%s's memory was written", name);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const PlainCall& call) {
  out << call.size << ", alpha " << call.alpha << ", beta " << call.beta << ", seed " << call.seed;
  print(out, "A", call.a);
  print(out, "B", call.b);
  if (call.c) print(out, "C", *call.c);
  print(out, "D", call.d);
  return out << "\n";
}

Arena::Arena(Device& device, const Placement& placement, int64_t rows, int64_t cols, int64_t batches)
    : device_(&device), buffer_(device, 0) {
  const auto& [type, order, step, padded, gap, flipped, offset, batching] = placement;
  const int64_t size = size_of(type);
  const bool by_rows = order == Order::row_major;
  const bool listed = batching == Batching::pointers;
  const int64_t lines = std::max<int64_t>(by_rows ? rows : cols, 1);
  const int64_t reach = (std::max<int64_t>(by_rows ? cols : rows, 1) - 1) * std::abs(step);
  const int64_t leading = round_up(reach + 1, padded ? 16 / size : 1) + gap;
  const int64_t slot = listed ? round_up<int64_t>(lines * leading, 8) + 16 : lines * leading;
  const int64_t count = batching == Batching::single ? 1 : batches;
  const int64_t stride = batching == Batching::strided ? slot : batching == Batching::backwards ? -slot : 0;

  const int64_t first = (kGuardBytes / size) + offset + (step < 0 ? reach : 0) + (flipped ? (lines - 1) * leading : 0) +
                        (stride < 0 ? std::max<int64_t>(count - 1, 0) * slot : 0);
  for (int64_t batch = 0; batch < count; ++batch) {
    const int64_t shuffled = batch % 2 == 0 ? batch / 2 : count - 1 - (batch / 2);
    starts_.push_back(first + (listed ? (shuffled * slot) + (batch % 9) : batch * stride));
  }
  const int64_t table = round_up<int64_t>((2 * kGuardBytes) + ((offset + (count * slot)) * size), 16);
  image_.assign(table + (listed ? round_up<int64_t>(count, 2) * sizeof(void*) : 0), 0xff);
  buffer_ = testing::Buffer(device, image_.size());

  const int64_t across = flipped ? -leading : leading;
  view_ = {buffer_.data<char>() + (first * size),
           type,
           {rows, cols, by_rows ? across : step, by_rows ? step : across, count, stride}};
  if (!listed) return;
  view_.data = nullptr;
  view_.pointers = reinterpret_cast<void* const*>(buffer_.data<char>() + table);
  view_.start = offset;
  for (int64_t batch = 0; batch < count; ++batch) {
    const auto address = reinterpret_cast<uintptr_t>(buffer_.data<char>() + ((starts_[batch] - offset) * size));
    std::memcpy(&image_[table + (batch * sizeof address)], &address, sizeof address);
  }
}

void Arena::fill(const std::vector<double>& values, uint32_t seed, int row_period, int col_period) {
  std::vector<uint32_t> elements(values.size());
  for (size_t i = 0; i < values.size(); ++i) testing::detail::write(view_.type, &elements[i], values[i]);
  const bool wide = size_of(view_.type) == 4;
  for (int64_t batch = 0; batch < view_.batch_count; ++batch) {
    for (int row = 0; row < view_.rows; ++row) {
      const uint32_t line = mixed(mixed(seed, batch), row % row_period);
      for (int col = 0; col < view_.cols; ++col) {
        const uint32_t element = elements[(mixed(line, col % col_period) * uint64_t{elements.size()}) >> 32];
        uint8_t* const to = &image_[position(row, col, batch)];
        wide ? std::memcpy(to, &element, 4) : std::memcpy(to, &element, 2);
      }
    }
  }
}

double Arena::get(int64_t row, int64_t col, int64_t batch) const {
  return testing::detail::read(view_.type, &image_[position(row, col, batch)]);
}

Status Arena::upload() const { return device_->copy(buffer_.data(), image_.data(), image_.size()); }

Status Arena::download(std::vector<uint8_t>& bytes) const {
  bytes.resize(image_.size());
  return device_->copy(bytes.data(), buffer_.data(), bytes.size());
}

Scene::Scene(Device& device, const PlainCall& call)
    : a(device, call.a, call.size.m, call.size.k, call.size.batches),
      b(device, call.b, call.size.k, call.size.n, call.size.batches),
      d(device, call.d, call.size.m, call.size.n, call.size.batches),
      rows_(std::min(call.size.m, kRowPeriod)),
      cols_(std::min(call.size.n, kColPeriod)) {
  if (call.c) c.emplace(device, *call.c, call.size.m, call.size.n, call.size.batches);
  Arena& addend = c ? *c : d;
  options = {.alpha = call.alpha, .beta = call.beta, .c = addend.view()};

  const auto values = [](double coefficient) {
    return coefficient != 0 ? std::vector<double>{-2, -1, 0, 1, 2} : std::vector<double>{NAN, INFINITY};
  };
  a.fill(values(call.alpha), mixed(call.seed, 1), kRowPeriod, kMaxExtent);
  b.fill(values(call.alpha), mixed(call.seed, 2), kMaxExtent, kColPeriod);
  addend.fill(values(call.beta), mixed(call.seed, 3), kMaxExtent, kMaxExtent);
  multiply_on_host();
  for (const Arena* arena : {&a, &b, &d}) testing::detail::require(arena->upload());
  if (c) testing::detail::require(c->upload());
}

void Scene::multiply_on_host() {
  const int64_t depth = options.alpha.real() != 0 ? a.view().cols : 0;
  std::vector<double> left(rows_ * depth);
  std::vector<double> column(depth);
  product_.resize(d.view().batch_count * cols_ * rows_);
  for (int64_t batch = 0; batch < d.view().batch_count; ++batch) {
    for (int row = 0; row < rows_; ++row) {
      for (int64_t k = 0; k < depth; ++k) left[(row * depth) + k] = a.get(row, k, batch);
    }
    for (int col = 0; col < cols_; ++col) {
      for (int64_t k = 0; k < depth; ++k) column[k] = b.get(k, col, batch);
      for (int row = 0; row < rows_; ++row) {
        product_[(((batch * rows_) + row) * cols_) + col] =
            static_cast<float>(testing::detail::dot(left.data() + (row * depth), column.data(), depth));
      }
    }
  }
}

Status Scene::run(const std::optional<gemm::Config>& config) const {
  return config ? runtime::run<runtime::Matmul>(problem(), *config) : matmul(a.view(), b.view(), d.view(), options);
}

Status Scene::check_d() const {
  std::vector<uint8_t> bytes;
  KUKRI_TRY(d.download(bytes));
  const AnyView& view = d.view();
  const double beta = options.beta.real();
  for (int64_t batch = 0; batch < view.batch_count; ++batch) {
    for (int row = 0; row < view.rows; ++row) {
      for (int col = 0; col < view.cols; ++col) {
        const double sum = product_[(((batch * rows_) + (row % kRowPeriod)) * cols_) + (col % kColPeriod)];
        const double exact = (options.alpha.real() * sum) + (beta != 0 ? beta * (c ? *c : d).get(row, col, batch) : 0);
        const size_t at = d.position(row, col, batch);
        const double found = testing::detail::read(view.type, &bytes[at]);
        if (found != exact && found != testing::detail::rounded(view.type, exact)) {
          return Status::error(StatusCode::device_error, "D(%d, %d) of batch %ld is %g, and not %g", row, col, batch,
                               found, exact);
        }
        std::copy_n(&d.image()[at], size_of(view.type), &bytes[at]);
      }
    }
  }
  if (bytes == d.image()) return {};
  return Status::error(StatusCode::device_error, "memory outside D's elements was written");
}

Status Scene::check() const {
  KUKRI_TRY(check_d());
  KUKRI_TRY(check_unchanged("A", a));
  KUKRI_TRY(check_unchanged("B", b));
  return c ? check_unchanged("C", *c) : Status{};
}

Status Scene::verify(const std::optional<gemm::Config>& config) const {
  KUKRI_TRY(d.upload());
  KUKRI_TRY(run(config));
  return check();
}

}  // namespace kukri::test
