// expect: not supported by kukri's CUTLASS layer: ElementA and ElementB must
#include <cutlass/gemm/device/gemm.h>
#include <cutlass/util/host_tensor.h>

using Row = cutlass::layout::RowMajor;
using Gemm = cutlass::gemm::device::Gemm<cutlass::int4b_t, Row, cutlass::int4b_t, Row, int, Row, int,
                                         cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80>;

cutlass::Status square(cutlass::HostTensor<cutlass::int4b_t, Row>& a, cutlass::HostTensor<int, Row>& d) {
  return Gemm()({{8, 8, 8}, a.device_ref(), a.device_ref(), d.device_ref(), d.device_ref(), {1, 0}});
}
