// The heuristic, and the launch with the faults that tests can ask for.
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "hip/runtime.h"
#include "hipblaslt/library.h"
#include "options.h"

namespace standin {

static Work launch(const Solution& solution, const Problem& problem, const Operands& operands,
                   void* workspace, size_t limit_bytes) {
  int index = solution.index;
  bool aborts =
      option_lists("ABORT_INDEX", index) || option_lists("ABORT_DEVICE", physical_device());
  bool poisons = option_lists("POISON_INDEX", index), hangs = option_lists("HANG_INDEX", index);
  int64_t depth = problem.k() - option_lists("WRONG_INDEX", index);
  useconds_t wall_us = 1000 * std::stod(option("LAUNCH_WALL_MS", "0"));
  // hipBLASLt launches a solution that does not fit, and reports success. Here it writes nothing.
  bool writes = fits(solution, problem, SIZE_MAX);
  return [=] {
    if (aborts) memory_fault(operands.d);
    if (poisons) poison_context();
    while (hangs) pause();
    if (wall_us) usleep(wall_us);
    if (size_t size_bytes = workspace_bytes(solution, problem, limit_bytes)) {
      if (!is_device_memory(workspace, size_bytes)) memory_fault(workspace);
      std::memset(workspace, 0x5a, size_bytes);
    }
    Problem as_read = problem;  // a prebuilt MX kernel reads permuted scales, whatever it is told
    if (index >= 0 && problem.is_mx()) as_read.descriptor.scale_a_mode = SCALE_MX_PERMUTED;
    if (writes) multiply(as_read, operands, depth);
    return cost_ns(solution, problem);
  };
}

extern "C" {

hipblasStatus_t hipblasLtMatmulAlgoGetHeuristic(void* handle, Descriptor* descriptor, Layout* a,
                                                Layout* b, Layout* c, Layout* d,
                                                uint64_t* preference, int wanted, Result* results,
                                                int* found) {
  if (!handle || !descriptor || !a || !b || !c || !d || !preference)
    return HIPBLAS_STATUS_NOT_INITIALIZED;
  if (wanted < 1) return HIPBLAS_STATUS_INVALID_VALUE;
  Problem problem{*descriptor, *a, *b, *c, *d};
  problem.descriptor.bias = &problem;  // the real address may be set later
  *found = 0;
  if (int status = std::stoi(option("HEURISTIC_STATUS", "0"))) return hipblasStatus_t(status);
  // There are no xf32 kernels, and here the library falls back on one of those for f32.
  bool falls_back = descriptor->compute_type == COMPUTE_TF32;
  if (falls_back) problem.descriptor.compute_type = COMPUTE_32F;
  auto ranked = problem.is_for_rocroller() ? rocroller_solutions() : solutions_for_types(problem);
  for (int index : override_indexes({*descriptor, *a, *b, *c, *d})) {
    auto chosen = std::find(ranked.begin(), ranked.end(), solution_at(index));
    if (chosen == ranked.end() || !fits(**chosen, problem, *preference)) continue;
    std::rotate(ranked.begin(), chosen, chosen + 1);
    break;
  }
  for (const Solution* solution : ranked) {
    if (*found == (falls_back ? 1 : wanted) || !fits(*solution, problem, *preference)) continue;
    results[(*found)++] = {{solution->index, 0, false, *preference},
                           workspace_bytes(*solution, problem, *preference)};
  }
  for (int rest = *found; rest < wanted; ++rest) results[rest].state = HIPBLAS_STATUS_INVALID_VALUE;
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasLtMatmul(void* handle, Descriptor* descriptor, const void* alpha,
                                const void* a, Layout* a_layout, const void* b, Layout* b_layout,
                                const void* beta, const void* c, Layout* c_layout, void* d,
                                Layout* d_layout, const Algo* algo, void* workspace,
                                size_t workspace_size_bytes, Stream* stream) {
  if (!handle || !descriptor || !a_layout || !b_layout || !c_layout || !d_layout) {
    return HIPBLAS_STATUS_NOT_INITIALIZED;
  }
  if (!alpha || !beta || !a || !b || !c || !d || !algo || (!workspace && workspace_size_bytes)) {
    return HIPBLAS_STATUS_INVALID_VALUE;
  }
  if (c_layout->type != d_layout->type) return HIPBLAS_STATUS_INVALID_ENUM;
  Problem problem{*descriptor, *a_layout, *b_layout, *c_layout, *d_layout};
  if (!is_well_formed(problem)) return HIPBLAS_STATUS_INVALID_VALUE;
  if (descriptor->compute_type == COMPUTE_TF32) problem.descriptor.compute_type = COMPUTE_32F;
  const Solution* solution = solution_at(algo->index);
  if (!solution) return HIPBLAS_STATUS_INTERNAL_ERROR;
  if (workspace_bytes(*solution, problem, workspace_size_bytes) > workspace_size_bytes)
    return HIPBLAS_STATUS_INVALID_VALUE;
  Operands operands = operands_of(problem, alpha, a, b, beta, c, d);
  hipError_t error =
      enqueue(stream, launch(*solution, problem, operands, workspace, workspace_size_bytes));
  return error ? HIPBLAS_STATUS_INTERNAL_ERROR : HIPBLAS_STATUS_SUCCESS;
}
}

}  // namespace standin
