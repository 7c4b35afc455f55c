// Which solutions exist, which fit a problem, and what they cost. catalog.py holds the table.
#include "built.h"
#include "hipblaslt/library.h"
#include "options.h"

namespace standin {

static const Solution SOLUTIONS[] = {
#include "solutions.inc"
};

// The index has its top bit set, and the tile's side below that. It must divide M and N.
static const Solution ROCROLLER[] = {
    {INT32_MIN + 16, "", "", 128, 1, 150},
    {INT32_MIN + 32, "", "", 128, 1, 90},
    {INT32_MIN + 256, "", "", 128, 1, 50},
};

std::vector<const Solution*> rocroller_solutions() {
  if (option("ARCH", "gfx942") != "gfx950") return {};
  return {ROCROLLER, ROCROLLER + 1, ROCROLLER + 2};
}

// An architecture has kernels for its own fp8 alone.
static std::string type_name(hipDataType type) {
  bool fnuz = option("ARCH", "gfx942") == "gfx942";
  if (type == (fnuz ? HIP_R_8F_E4M3_FNUZ : HIP_R_8F_E4M3)) return "f8";
  if (type == (fnuz ? HIP_R_8F_E5M2_FNUZ : HIP_R_8F_E5M2)) return "bf8";
  if (type == HIP_R_4F_E2M1 && !fnuz) return "f4";
  if (type == HIP_R_16F) return "f16";
  if (type == HIP_R_16BF) return "bf16";
  if (type == HIP_R_8I) return "i8";
  if (type == HIP_R_32I) return "i32";
  if (type == HIP_C_32F) return "f32_c";
  if (type == HIP_C_64F) return "f64_c";
  return type == HIP_R_32F ? "f32" : type == HIP_R_64F ? "f64" : "none";
}

static bool is_fp8(hipDataType type) { return type_name(type).find("f8") != std::string::npos; }

static hipblasComputeType_t compute_type_for(hipDataType a, hipDataType b) {
  if (a == HIP_R_64F || a == HIP_C_64F) return COMPUTE_64F;
  if (a == HIP_R_8I) return COMPUTE_32I;
  return is_fp8(a) && b == HIP_R_16F ? COMPUTE_FAST_16F : COMPUTE_32F;
}

static std::string kind_of(const Problem& problem) {
  // Conjugation has no indexes of its own here.
  auto letter = [&](int op) {
    return op == HIPBLAS_OP_N ? "N" : op == HIPBLAS_OP_T || problem.is_complex() ? "T" : "C";
  };
  auto [descriptor, a, b, c, d] = problem;
  bool computes = descriptor.compute_type == compute_type_for(a.type, b.type) ||
                  (descriptor.compute_type == COMPUTE_16F && a.type == HIP_R_16F);
  if (!computes || c.type != d.type) return "";
  return std::string(letter(descriptor.trans_a)) + letter(descriptor.trans_b) + " " +
         type_name(a.type) + " " + type_name(b.type) + " " + type_name(d.type);
}

static const Built& built() {
  static Built kept = read_built(std::getenv("HIPBLASLT_TENSILE_LIBPATH"));
  return kept;
}

const Solution* solution_at(int index) {
  for (const Solution* solution : rocroller_solutions()) {
    if (solution->index == index) return solution;
  }
  if (built().is_chosen) {
    return size_t(index) < built().solutions.size() ? &built().solutions[index] : nullptr;
  }
  for (const Solution& solution : SOLUTIONS) {
    if (solution.index == index) return &solution;
  }
  return nullptr;
}

std::vector<const Solution*> solutions_for_types(const Problem& problem) {
  if (built().is_chosen) return built().ranked(problem);
  std::vector<const Solution*> found;
  std::string kind = kind_of(problem);
  for (const Solution& solution : SOLUTIONS) {
    if (solution.kind == kind) found.push_back(&solution);
  }
  return found;
}

// Only an operand whose K is contiguous can be swizzled, and each size of element has its order.
static bool has_right_order(const Layout& layout, bool k_is_row) {
  int order = layout.type == HIP_R_4F_E2M1 ? ORDER_COL16_4R32
              : is_fp8(layout.type)        ? ORDER_COL16_4R16
                                           : ORDER_COL16_4R8;
  return layout.order == ORDER_COL || (k_is_row && layout.order == order);
}

// Stricter than hipBLASLt, which would read or write out of bounds.
bool is_well_formed(const Problem& problem) {
  auto [descriptor, a, b, c, d] = problem;
  for (const Layout& each : {a, b, c, d}) {
    if (each.ld < each.rows || each.batch_stride < 0) return false;
    if (each.batch_count < 1 || each.batch_count != d.batch_count) return false;
  }
  bool plain_a = descriptor.trans_a == HIPBLAS_OP_N, plain_b = descriptor.trans_b == HIPBLAS_OP_N;
  int with_bias = EPILOGUE_BIAS | EPILOGUE_BGRAD | EPILOGUE_BGRADA | EPILOGUE_BGRADB;
  return (plain_a ? a.rows : a.cols) == d.rows && (plain_b ? b.cols : b.rows) == d.cols &&
         (plain_b ? b.rows : b.cols) == problem.k() && c.rows == d.rows && c.cols == d.cols &&
         has_right_order(a, !plain_a) && has_right_order(b, plain_b) && !c.order && !d.order &&
         (descriptor.bias || !(descriptor.epilogue & with_bias)) &&
         ((descriptor.e && descriptor.lde >= d.rows) || !(descriptor.epilogue & EPILOGUE_AUX)) &&
         (!descriptor.scale_a || !descriptor.scale_b ||
          descriptor.scale_a_mode == descriptor.scale_b_mode);
}

// Only fp8 kernels take scales. Those with vectors are a few, which the addresses and modes select.
static bool takes_scales(const Solution& solution, const Problem& problem) {
  auto [descriptor, a, b, c, d] = problem;
  if (a.type == HIP_R_4F_E2M1 || problem.is_mx()) return a.type == HIP_R_4F_E2M1 && problem.is_mx();
  bool vectors = (descriptor.scale_a && descriptor.scale_a_mode == SCALE_OUTER_VECTOR) ||
                 (descriptor.scale_b && descriptor.scale_b_mode == SCALE_OUTER_VECTOR);
  return (is_fp8(a.type) || !(descriptor.scale_a || descriptor.scale_b)) &&
         (is_fp8(d.type) || !(descriptor.scale_c || descriptor.scale_d)) &&
         (!vectors || solution.split_k == 1);
}

size_t workspace_bytes(const Solution& solution, const Problem& problem, size_t limit_bytes) {
  const Layout& d = problem.d;
  size_t wanted = sizeof(float) * solution.split_k * d.rows * d.cols * d.batch_count;
  bool makes_do = wanted > limit_bytes && option_lists("STREAM_K_INDEX", solution.index);
  return solution.split_k > 1 && !makes_do ? wanted : 0;
}

bool fits(const Solution& solution, const Problem& problem, size_t max_workspace_bytes) {
  if (int side = solution.index < 0 ? solution.index - INT32_MIN : 0) {
    return problem.is_for_rocroller() && is_well_formed(problem) && problem.d.batch_count == 1 &&
           problem.descriptor.epilogue == EPILOGUE_DEFAULT && problem.d.rows % side == 0 &&
           problem.d.cols % side == 0 && problem.k() % solution.k_multiple == 0;
  }
  hipDataType bias_type = problem.descriptor.bias_type;
  return solution.kind == kind_of(problem) && is_well_formed(problem) &&
         (bias_type == DATATYPE_INVALID || bias_type == HIP_R_32F || bias_type == problem.d.type) &&
         takes_scales(solution, problem) && problem.k() % solution.k_multiple == 0 &&
         workspace_bytes(solution, problem, max_workspace_bytes) <= max_workspace_bytes;
}

int64_t cost_ns(const Solution& solution, const Problem& problem) {
  int64_t m = problem.d.rows, n = problem.d.cols, k = problem.k();
  int fixed = solution.fixed_percent;  // a built kernel has its seed here, as a negative number
  int64_t rank = (7 * (fixed < 0 ? -fixed : solution.index % 100) + m + 3 * n + 5 * k) % 37;
  int64_t percent = fixed > 0 ? fixed : (fixed < 0 ? 40 + 2 * rank : 100 + 4 * rank);
  return (500 + m * n * k * problem.d.batch_count / 4096) * percent;
}

}  // namespace standin
