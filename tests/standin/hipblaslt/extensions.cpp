// The C++ API, declared as upstream declares it, so that the compiler mangles the names and lays
// out the vectors and strings.
#include "hipblaslt/library.h"

using namespace standin;

namespace hipblaslt_ext {

enum class GemmType { HIPBLASLT_GEMM = 1, HIPBLASLT_GROUPED_GEMM = 2 };

hipblasStatus_t getAllAlgos(void* handle, GemmType gemm_type, hipblasOperation_t trans_a,
                            hipblasOperation_t trans_b, hipDataType a, hipDataType b, hipDataType c,
                            hipDataType d, hipblasComputeType_t compute_type,
                            std::vector<Result>& results) {
  if (!handle) return HIPBLAS_STATUS_NOT_INITIALIZED;
  if (gemm_type != GemmType::HIPBLASLT_GEMM) return HIPBLAS_STATUS_INTERNAL_ERROR;
  if (compute_type == COMPUTE_TF32) compute_type = COMPUTE_32F;  // as in the heuristic
  results.clear();
  for (const Solution* each :
       solutions_for_types({{compute_type, trans_a, trans_b}, {a}, {b}, {c}, {d}})) {
    // The real order is that of a set of pointers, so nothing may rely on it.
    results.insert(results.begin(), {{each->index, 0, false, SIZE_MAX}});
  }
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t matmulIsAlgoSupported(void* handle, Descriptor* descriptor, const void* alpha,
                                      Layout* a, Layout* b, const void* beta, Layout* c, Layout* d,
                                      Algo& algo, size_t& needed_bytes) {
  if (!handle || !descriptor || !a || !b || !c || !d) return HIPBLAS_STATUS_NOT_INITIALIZED;
  Problem problem{*descriptor, *a, *b, *c, *d};
  const Solution* solution = solution_at(algo.index);
  needed_bytes = 0;
  if (!alpha || !beta || !solution || !fits(*solution, problem, algo.max_workspace_bytes)) {
    return HIPBLAS_STATUS_INVALID_VALUE;
  }
  needed_bytes = workspace_bytes(*solution, problem, algo.max_workspace_bytes);
  return HIPBLAS_STATUS_SUCCESS;
}

std::string getSolutionNameFromAlgo(void* handle, Algo& algo) {
  const Solution* solution = handle ? solution_at(algo.index) : nullptr;
  return solution ? solution->name : "";
}

}  // namespace hipblaslt_ext
