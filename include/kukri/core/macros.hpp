// The few spellings that differ between nvcc, NVRTC and a plain host compiler.
#pragma once

#if defined(__CUDA_ARCH__)
#define KUKRI_HOST_DEVICE __host__ __device__ __forceinline__
#define KUKRI_DEVICE __device__ __forceinline__
#elif defined(__CUDACC__)  // Forcing the host compiler to inline would only slow it down.
#define KUKRI_HOST_DEVICE __host__ __device__ inline
#define KUKRI_DEVICE __device__ inline
#else
#define KUKRI_HOST_DEVICE inline
#define KUKRI_DEVICE inline
#endif

// Follows a struct, and names all its fields in order. From that the runtime derives its hash, its C++ initialiser, its
// JSON and its part of a plan's key. A field that is left out is a compile error.
#if defined(__NVCC__) || defined(__CUDACC_RTC__)
#define KUKRI_FIELDS(Type, ...) static_assert(true)
#else
#define KUKRI_WITH_FIELDS(Type, ...)        \
  template <class Take>                     \
  void with_fields(Type& self, Take take) { \
    auto& [__VA_ARGS__] = self;             \
    take(#__VA_ARGS__, __VA_ARGS__);        \
  }
#define KUKRI_FIELDS(Type, ...) \
  KUKRI_WITH_FIELDS(Type, __VA_ARGS__) KUKRI_WITH_FIELDS(const Type, __VA_ARGS__) static_assert(true, "")
#endif

// An array stays in registers only if every loop that indexes it is unrolled.
#ifdef __CUDA_ARCH__
#define KUKRI_UNROLL _Pragma("unroll")
#define KUKRI_NO_UNROLL _Pragma("unroll 1")
#define KUKRI_UNROLL_4 _Pragma("unroll 4")
#else
#define KUKRI_UNROLL
#define KUKRI_NO_UNROLL
#define KUKRI_UNROLL_4
#endif
