// Arrays through DLPack (https://dmlc.github.io/dlpack/latest/c_api.html).
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>

#include "python/src/common/array.hpp"
#include "python/src/common/errors.hpp"

namespace kukri::python {

using DlTensor = nb::dlpack::dltensor;

/// DLPackExchangeAPI of version 1, which nanobind does not declare. It describes an array without calling Python.
struct DlExchange {
  uint32_t major_version;
  uint32_t minor_version;
  const void* earlier_table;
  const void* functions_for_owned_tensors[3];
  int (*describe)(void* object, DlTensor* tensor);  ///< dltensor_from_py_object_no_sync, which may be null.

  /// The table of this type of array, or null.
  static const DlExchange* of(nb::handle type) {
    constexpr const char* kName = "dlpack_exchange_api";
    const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
    const auto* table = static_cast<const DlExchange*>(PyCapsule_GetPointer(capsule.ptr(), kName));
    return table->major_version == 1 && table->describe != nullptr ? table : nullptr;
  }
};

/// False if kukri has no such element type or device, or there are too many axes.
inline bool from_dlpack(const DlTensor& tensor, Array& array) {
  // DLDataTypeCode for each DataType.
  constexpr uint8_t kCodes[] = {2, 4, 2, 2, 10, 12, 0, 1, 0, 5, 5};
  static_assert(std::size(kCodes) == std::size(kDtypeNames));
  const auto is_type = [&](size_t index) {
    return tensor.dtype.code == kCodes[index] && tensor.dtype.bits == 8 * size_of(static_cast<DataType>(index));
  };
  size_t index = 0;
  while (index < std::size(kCodes) && !is_type(index)) ++index;
  const int kind = tensor.device.device_type;
  const bool on_gpu = kind == nb::device::cuda::value || kind == nb::device::cuda_managed::value;
  const bool on_host = kind == nb::device::cpu::value || kind == nb::device::cuda_host::value;
  if (index == std::size(kCodes) || tensor.dtype.lanes != 1 || !(on_gpu || on_host) || tensor.ndim > Axes::kMax) {
    return false;
  }
  array.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  array.type = static_cast<DataType>(index);
  array.device = on_gpu ? tensor.device.device_id : kHost;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    array.shape.push_back(tensor.shape[axis]);
    if (tensor.strides != nullptr) array.strides.push_back(tensor.strides[axis]);
  }
  if (tensor.strides == nullptr) array.strides = packed_strides(array.shape);
  return true;
}

}  // namespace kukri::python
