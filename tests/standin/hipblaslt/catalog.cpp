// Which solutions exist, which fit a problem, and what they cost. catalog.py holds the table.
#include "hipblaslt/library.h"
#include "options.h"

namespace standin {

static const Solution SOLUTIONS[] = {
#include "solutions.inc"
};

// An architecture has kernels for its own fp8 alone.
static std::string type_name(hipDataType type) {
  bool fnuz = option("ARCH", "gfx942") == "gfx942";
  if (type == (fnuz ? HIP_R_8F_E4M3_FNUZ : HIP_R_8F_E4M3)) return "f8";
  if (type == (fnuz ? HIP_R_8F_E5M2_FNUZ : HIP_R_8F_E5M2)) return "bf8";
  if (type == HIP_R_16F) return "f16";
  if (type == HIP_R_16BF) return "bf16";
  return type == HIP_R_32F ? "f32" : type == HIP_R_64F ? "f64" : "none";
}

static std::string kind_of(const Problem& problem) {
  auto letter = [](int op) { return op == HIPBLAS_OP_N ? "N" : op == HIPBLAS_OP_T ? "T" : "C"; };
  auto [descriptor, a, b, c, d] = problem;
  bool computes = descriptor.compute_type == (a.type == HIP_R_64F ? COMPUTE_64F : COMPUTE_32F);
  if (!computes || c.type != d.type) return "";
  return std::string(letter(descriptor.trans_a)) + letter(descriptor.trans_b) + " " +
         type_name(a.type) + " " + type_name(b.type) + " " + type_name(d.type);
}

const Solution* solution_at(int index) {
  for (const Solution& solution : SOLUTIONS) {
    if (solution.index == index) return &solution;
  }
  return nullptr;
}

std::vector<const Solution*> solutions_for_types(const Problem& problem) {
  std::vector<const Solution*> found;
  std::string kind = kind_of(problem);
  for (const Solution& solution : SOLUTIONS) {
    if (solution.kind == kind) found.push_back(&solution);
  }
  return found;
}

// Stricter than hipBLASLt, which would read or write out of bounds.
bool is_well_formed(const Problem& problem) {
  auto [descriptor, a, b, c, d] = problem;
  for (const Layout& each : {a, b, c, d}) {
    if (each.ld < each.rows || each.batch_stride < 0) return false;
    if (each.batch_count < 1 || each.batch_count != d.batch_count) return false;
  }
  bool plain_a = descriptor.trans_a == HIPBLAS_OP_N, plain_b = descriptor.trans_b == HIPBLAS_OP_N;
  return (plain_a ? a.rows : a.cols) == d.rows && (plain_b ? b.cols : b.rows) == d.cols &&
         (plain_b ? b.rows : b.cols) == problem.k() && c.rows == d.rows && c.cols == d.cols &&
         (descriptor.bias || !(descriptor.epilogue & EPILOGUE_BIAS));
}

size_t workspace_bytes(const Solution& solution, const Problem& problem) {
  const Layout& d = problem.d;
  return solution.split_k > 1 ? sizeof(float) * solution.split_k * d.rows * d.cols * d.batch_count
                              : 0;
}

bool fits(const Solution& solution, const Problem& problem, size_t max_workspace_bytes) {
  hipDataType bias_type = problem.descriptor.bias_type;
  return solution.kind == kind_of(problem) && is_well_formed(problem) &&
         (bias_type == DATATYPE_INVALID || bias_type == HIP_R_32F || bias_type == problem.d.type) &&
         problem.k() % solution.k_multiple == 0 &&
         workspace_bytes(solution, problem) <= max_workspace_bytes;
}

int64_t cost_ns(const Solution& solution, const Problem& problem) {
  int64_t m = problem.d.rows, n = problem.d.cols, k = problem.k();
  int64_t rank = (7 * (solution.index % 100) + m + 3 * n + 5 * k) % 37;
  int64_t percent = solution.fixed_percent ? solution.fixed_percent : 100 + 4 * rank;
  return (500 + m * n * k * problem.d.batch_count / 4096) * percent;
}

}  // namespace standin
