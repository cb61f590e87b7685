// expect: not supported by kukri's CUTLASS layer: EpilogueOutputOp must
#include <cutlass/gemm/device/gemm.h>

struct Mine : cutlass::epilogue::thread::LinearCombination<float, 1> {};

using Row = cutlass::layout::RowMajor;
using Shape = cutlass::gemm::GemmShape<>;
using Gemm = cutlass::gemm::device::Gemm<float, Row, float, Row, float, Row, float, cutlass::arch::OpClassSimt,
                                         cutlass::arch::Sm50, Shape, Shape, Shape, Mine>;

cutlass::Status multiply(const Gemm::Arguments& arguments) { return Gemm()(arguments); }
