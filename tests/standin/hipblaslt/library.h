// hipBLASLt's types, under the names that its C++ symbols are mangled with.
#pragma once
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
enum hipblasComputeType_t { COMPUTE_16F = 0, COMPUTE_32F = 2, COMPUTE_TF32 = 6, COMPUTE_64F = 7 };
enum hipDataType {
  HIP_R_32F = 0,
  HIP_R_64F = 1,
  HIP_R_16F = 2,
  HIP_R_16BF = 14,
  HIP_R_8F_E4M3 = 28,
  HIP_R_8F_E5M2 = 29,
  DATATYPE_INVALID = 255,
  HIP_R_8F_E4M3_FNUZ = 1000,
  HIP_R_8F_E5M2_FNUZ = 1001,
};
enum { EPILOGUE_DEFAULT = 1, EPILOGUE_RELU = 2, EPILOGUE_BIAS = 4, EPILOGUE_GELU = 32 };

typedef struct {
  hipDataType type;
  int64_t rows, cols, ld, batch_stride;
  int32_t batch_count;
} hipblasLtMatrixLayoutOpaque_t;

typedef struct {
  hipblasComputeType_t compute_type;
  hipblasOperation_t trans_a, trans_b;
  uint32_t epilogue;
  hipDataType bias_type;
  const void* bias;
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

struct Problem {
  Descriptor descriptor;
  Layout a, b, c, d;
  int64_t k() const { return descriptor.trans_a == HIPBLAS_OP_N ? a.cols : a.rows; }
};

struct Solution {
  int index;
  const char *name, *kind;
  int k_multiple, split_k, fixed_percent;
};

// catalog.cpp
const Solution* solution_at(int index);
std::vector<const Solution*> solutions_for_types(const Problem& problem);
bool is_well_formed(const Problem& problem);
bool fits(const Solution& solution, const Problem& problem, size_t max_workspace_bytes);
size_t workspace_bytes(const Solution& solution, const Problem& problem);
int64_t cost_ns(const Solution& solution, const Problem& problem);

// product.cpp
struct Operands {
  double alpha, beta;
  const void *a, *b, *c;
  void* d;
};
void multiply(const Problem& problem, const Operands& operands, int64_t depth);

}  // namespace standin
