// hipBLASLt's types, under the names that its C++ symbols are mangled with.
#pragma once
#include <complex>
#include <cstdint>
#include <string>
#include <vector>

enum hipblasStatus_t {
  HIPBLAS_STATUS_SUCCESS = 0,
  HIPBLAS_STATUS_NOT_INITIALIZED = 1,
  HIPBLAS_STATUS_INVALID_VALUE = 3,
  HIPBLAS_STATUS_INTERNAL_ERROR = 6,  // also what the library calls "not implemented"
  HIPBLAS_STATUS_INVALID_ENUM = 10,   // also any internal status that it cannot translate
};
enum hipblasOperation_t { HIPBLAS_OP_N = 111, HIPBLAS_OP_T = 112, HIPBLAS_OP_C = 113 };
enum hipblasComputeType_t {
  COMPUTE_16F = 0,
  COMPUTE_32F = 2,
  COMPUTE_FAST_16F = 4,
  COMPUTE_TF32 = 6,
  COMPUTE_64F = 7,
  COMPUTE_32I = 9,
};
enum hipDataType {
  HIP_R_32F = 0,
  HIP_R_64F = 1,
  HIP_R_16F = 2,
  HIP_R_8I = 3,
  HIP_C_32F = 4,
  HIP_C_64F = 5,
  HIP_R_32I = 10,
  HIP_R_16BF = 14,
  HIP_R_8F_E4M3 = 28,
  HIP_R_8F_E5M2 = 29,
  HIP_R_6F_E2M3 = 31,
  HIP_R_6F_E3M2 = 32,
  HIP_R_4F_E2M1 = 33,
  DATATYPE_INVALID = 255,
  HIP_R_8F_E4M3_FNUZ = 1000,
  HIP_R_8F_E5M2_FNUZ = 1001,
};
enum {
  EPILOGUE_DEFAULT = 1,
  EPILOGUE_RELU = 2,
  EPILOGUE_BIAS = 4,
  EPILOGUE_DRELU = 8,
  EPILOGUE_BGRAD = 16,
  EPILOGUE_GELU = 32,
  EPILOGUE_DGELU = 64,
  EPILOGUE_AUX = 128,
  EPILOGUE_BGRADA = 256,
  EPILOGUE_BGRADB = 512,
  EPILOGUE_SIGMOID = 1024,
  EPILOGUE_SIGMOID_IN_7_2 = 262144,
  EPILOGUE_SWISH = 65536,
  EPILOGUE_CLAMP = 131072,
};
enum { SCALE_SCALAR = 0, SCALE_MX = 2, SCALE_OUTER_VECTOR = 3, SCALE_MX_PERMUTED = 1001 };
enum { ORDER_COL = 0, ORDER_COL16_4R32 = 99, ORDER_COL16_4R16 = 100, ORDER_COL16_4R8 = 101 };

typedef struct {
  hipDataType type;
  int64_t rows, cols, ld, batch_stride;
  int32_t batch_count, order;
} hipblasLtMatrixLayoutOpaque_t;

typedef struct {
  hipblasComputeType_t compute_type;
  hipblasOperation_t trans_a, trans_b;
  uint32_t epilogue;
  hipDataType bias_type, e_type;
  const void *bias, *scale_a, *scale_b, *scale_c, *scale_d;
  int32_t scale_a_mode, scale_b_mode, pointer_mode;
  void* e;
  int64_t lde, stride_e;
  float activation_arguments[2];
  void* amax;
} hipblasLtMatmulDescOpaque_t;

// The library's own view of the 24 bytes, which differs from the public header's.
struct __attribute__((packed, aligned(8))) _hipblasLtMatmulAlgo_t {
  int32_t index, unused;
  bool fallback;
  size_t max_workspace_bytes;
};

struct _hipblasLtMatmulHeuristicResult_t {
  _hipblasLtMatmulAlgo_t algo;
  size_t workspace_bytes;
  hipblasStatus_t state;
  float waves;
  int reserved[4];
};
static_assert(sizeof(_hipblasLtMatmulHeuristicResult_t) == 56);

namespace standin {

using Layout = hipblasLtMatrixLayoutOpaque_t;
using Descriptor = hipblasLtMatmulDescOpaque_t;
using Algo = _hipblasLtMatmulAlgo_t;
using Result = _hipblasLtMatmulHeuristicResult_t;
using Number = std::complex<double>;

struct Problem {
  Descriptor descriptor;
  Layout a, b, c, d;
  int64_t k() const { return descriptor.trans_a == HIPBLAS_OP_N ? a.cols : a.rows; }
  bool is_complex() const { return a.type == HIP_C_32F || a.type == HIP_C_64F; }
  bool is_mx() const {
    return descriptor.scale_a && (descriptor.scale_a_mode == SCALE_MX || has_permuted_scales());
  }
  bool has_permuted_scales() const { return descriptor.scale_a_mode == SCALE_MX_PERMUTED; }
  bool is_for_rocroller() const {
    return is_mx() && !(has_permuted_scales() && a.type == HIP_R_4F_E2M1 && b.type == a.type);
  }
  // Of the scales and, unless they are complex, of alpha and beta. The descriptor's is not used.
  hipDataType scale_type() const {
    if (descriptor.compute_type == COMPUTE_32I) return HIP_R_32I;
    if (descriptor.compute_type == COMPUTE_16F) return HIP_R_16F;
    return descriptor.compute_type == COMPUTE_64F ? HIP_R_64F : HIP_R_32F;
  }
};

struct Solution {
  int index;
  const char *name, *kind;
  int k_multiple, split_k, fixed_percent;
};

// descriptors.cpp
int version();
inline bool is_rocm_6() { return version() < 100000; }

// catalog.cpp
const Solution* solution_at(int index);
std::vector<const Solution*> solutions_for_types(const Problem& problem);
std::vector<const Solution*> rocroller_solutions();
bool is_well_formed(const Problem& problem);
bool fits(const Solution& solution, const Problem& problem, size_t max_workspace_bytes);
size_t workspace_bytes(const Solution& solution, const Problem& problem, size_t limit_bytes);
int64_t cost_ns(const Solution& solution, const Problem& problem);

// override.cpp
std::vector<int> override_indexes(const Problem& problem);

// product.cpp
struct Operands {
  Number alpha, beta;
  const void *alpha_vector, *a, *b, *c;
  void* d;
};
Operands operands_of(const Problem& problem, const void* alpha, const void* a, const void* b,
                     const void* beta, const void* c, void* d);
Number load(const void* data, int64_t offset, hipDataType type);
void multiply(const Problem& problem, const Operands& operands, int64_t depth);

}  // namespace standin
