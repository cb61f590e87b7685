// Any strides, and offsets that need 64 bits.
#include <sys/mman.h>

#include <memory>

#include "fixture.hpp"

namespace kukri::test {
namespace {

using testing::Buffer;
using testing::GuardedTensor;

class ConvAddressing : public ConvTest {
 protected:
  /// The emulator takes any host memory, and only the pages that are touched exist.
  [[nodiscard]] std::shared_ptr<void> reserve(size_t bytes) const {
    if (on_gpu()) {
      const auto buffer = std::make_shared<Buffer>(device(), bytes);
      return {buffer, buffer->data()};
    }
    void* const data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED) throw std::bad_alloc();
    return {data, [bytes](void* mapped) { munmap(mapped, bytes); }};
  }

  /// Between two tensors that differ only in the stride from one image to the next.
  void copy_images(const AnyTensor& to, const AnyTensor& from) const {
    const int64_t size = size_of(to.type);
    for (int64_t image = 0; image < to.count; ++image) {
      ASSERT_OK(device().copy(static_cast<char*>(to.data) + (image * to.count_stride * size),
                              static_cast<char*>(from.data) + (image * from.count_stride * size),
                              to.pixels() * to.channels * size));
    }
  }
};
RUN_ON(ConvAddressing, kGpu, kEmulator);

TEST_P(ConvAddressing, EachTensorMayHaveAnyStrides) {
  const ConvShape shapes[] = {{.size = {5, 6}, .channels = 16, .filters = 24},
                              {2, {3, 4, 5}, 8, 8, 2, {.stride = {1, 2, 2}, .padding = 1, .groups = 2}},
                              {3, 21, 5, 3, 1, {}}};
  Calls calls;
  for (const ConvShape& shape : shapes) {
    for (auto storage = Storage::first; storage <= Storage::uniform; storage = Storage(static_cast<int>(storage) + 1)) {
      calls.push_back({.shape = shape, .a = storage});
      calls.push_back({.shape = shape, .b = storage});
      if (storage < Storage::repeated) calls.push_back({.shape = shape, .d = storage});
    }
  }
  verify(thinned(everywhere(calls), 4));
}

/// The pixels of an image come in runs of 8, 4, 2 and 1. With one tap, the first is a batch of products without a copy.
TEST_P(ConvAddressing, ChannelsFirstMayHaveAnyNumberOfPixels) {
  using enum Storage;
  Calls calls;
  for (const PerAxis size : {PerAxis{8, 13}, PerAxis{2, 6}, PerAxis{3, 6}, PerAxis{7, 7}}) {
    calls.push_back({.shape = {.size = size, .channels = 72}, .plan = kByTma, .a = first, .b = first, .d = first});
    calls.push_back({.shape = {.size = size, .channels = 4, .filters = 4, .convolution = {.padding = 1, .groups = 3}},
                     .plan = kDirect,
                     .input = DataType::f32,
                     .a = first,
                     .d = first});
  }
  calls.push_back(
      {.shape = {3, {8, 13}, 24, 40, 1, {}}, .a = first, .b = first, .d = first, .terms = {.bias = Covers::column}});
  verify(in_every_pass(calls));
}

TEST_P(ConvAddressing, AStrideAlongAnExtentOfOneMeansNothing) {
  for_each_trial(everywhere({{.shape = {1, {1, 9}, 8, 8, {1, 3}, {}}}}), [](ConvTrial& trial) {
    conv::detail::Problem problem = trial.problem();
    for (TensorGeometry* tensor : std::initializer_list<TensorGeometry*>{&problem.a, &problem.b, &problem.d}) {
      tensor->stride[0] = -3;
      if (tensor->count == 1) tensor->count_stride = (int64_t{1} << 50) + 1;
    }
    ASSERT_OK(trial.run(problem));
    EXPECT_OK(trial.check(trial.expected()));
  });
}

TEST_P(ConvAddressing, ImagesAndFiltersMayLieBeyond32Bits) {
  constexpr int64_t kSpan = (int64_t{1} << 32) + (1 << 23);
  constexpr int64_t kSlot = 1 << 16;
  const std::shared_ptr<void> memory = reserve((kSpan + (4 * kSlot)) * sizeof(bfloat16_t));
  const ConvShape shape{.images = 3, .filters = 16, .convolution = {.stride = {1, 2}, .padding = 1}};
  for (const ConvCall& call :
       everywhere({{.shape = shape}, {.shape = shape, .a = Storage::first, .d = Storage::first}})) {
    ConvTrial trial(device(), call);
    // The three tensors are interleaved.
    AnyTensor spread[] = {trial.a.view(), trial.b.view(), trial.d.view()};
    for (int i = 0; i < 3; ++i) {
      const AnyTensor packed = spread[i];
      spread[i].data = static_cast<bfloat16_t*>(memory.get()) + (i * kSlot);
      spread[i].count_stride = kSpan / (packed.count - 1) / (4 * kSlot) * (4 * kSlot);
      ASSERT_GE(spread[i].count_stride * (packed.count - 1), int64_t{1} << 32);
      copy_images(spread[i], packed);
    }
    ASSERT_OK(trial.run({call.pass, spread[0], spread[1], spread[2], shape.convolution, {}})) << call;
    copy_images(trial.d.view(), spread[2]);
    EXPECT_OK(trial.check(trial.expected())) << call;
  }
}

// All but the last three images are zero. On a GPU they start beyond element 2^32 of both x and y.
TEST_P(ConvAddressing, PackedTensorsMayHaveMoreThan32BitsOfElements) {
  constexpr ConvShape kLast{3, {16, 16}, 64, 64, {1, 3}, {.padding = {0, 1}}};
  constexpr int64_t kImage = 16 * 16 * 64;
  const int64_t zeros = on_gpu() ? (int64_t{1} << 32) / kImage : 2;
  const size_t bytes = (zeros + kLast.images) * kImage * sizeof(bfloat16_t);
  const Buffer x(device(), bytes);
  const Buffer y(device(), bytes);
  const auto clear = [&](const Buffer& buffer) {
    const std::vector<char> image(kImage * sizeof(bfloat16_t));
    ASSERT_OK(device().copy(buffer.data(), image.data(), image.size()));
    for (size_t done = image.size(); done < bytes; done *= 2) {
      ASSERT_OK(device().copy(buffer.data<char>() + done, buffer.data(), std::min(done, bytes - done)));
    }
  };

  Calls calls = in_every_pass({{.shape = kLast, .plan = kByTmaStreamed}, {.shape = kLast, .plan = kByThreads}});
  calls.back().plan->kernel.slices = 64;
  calls.push_back({.shape = kLast, .plan = kByTma, .a = Storage::first, .d = Storage::first});
  for (const ConvCall& call : calls) {
    ConvTrial trial(device(), call);
    const auto last_of = [&](const Buffer& buffer, const GuardedTensor& tensor) {
      return AnyTensor(buffer.data<bfloat16_t>() + (zeros * kImage), tensor.type(), tensor.geometry());
    };
    const auto place = [&](const Buffer& buffer, const GuardedTensor& tensor) {
      clear(buffer);
      copy_images(last_of(buffer, tensor), tensor.view());
      AnyTensor whole(buffer.data(), tensor.type(), tensor.geometry());
      whole.count += zeros;
      return whole;
    };
    conv::detail::Problem problem = trial.problem();
    const bool reads_both = call.pass == Pass::weight_gradient;
    problem.a = place(x, trial.a);
    if (reads_both) problem.b = place(y, trial.b);
    if (!reads_both) problem.d = place(y, trial.d);
    ASSERT_OK(trial.run(problem)) << call;
    if (!reads_both) copy_images(trial.d.view(), last_of(y, trial.d));
    EXPECT_OK(trial.check(trial.expected())) << call;
  }
}

}  // namespace
}  // namespace kukri::test
