// gemm_ex and its lists. Solutions, costs and products are the stand-in hipBLASLt's, renumbered.
#include <algorithm>
#include <cstring>
#include <map>

#include "built.h"
#include "hipblaslt/library.h"
#include "options.h"
#include "rocblas/library.h"

namespace standin {
namespace {

enum { F16 = 150, F32, F64, F32_C = 154, F64_C, I8 = 160, I32 = 162, BF16 = 168 };
enum { ALGO_SOLUTION_INDEX = 1, FLAG_CHECK_ONLY = 8, GEMV_INDEX = -9 };

const std::map<int, hipDataType> TYPES = {
    {F16, HIP_R_16F},   {F32, HIP_R_32F}, {F64, HIP_R_64F}, {F32_C, HIP_C_32F},
    {F64_C, HIP_C_64F}, {I8, HIP_R_8I},   {I32, HIP_R_32I}, {BF16, HIP_R_16BF}};

struct Matrix {
  const void* data;
  int type, ld;
  int64_t stride;
};

struct Call {
  Handle* handle;
  int trans_a, trans_b, m, n, k;
  const void *alpha, *beta;
  Matrix a, b, c, d;
  int batch, compute;
};

struct Choice {
  int index;
  const Solution* solution;
  int cost_percent;
};

bool has_types(const Call& call) {
  int in = call.a.type, out = call.d.type, compute = call.compute;
  if (!TYPES.count(in) || call.b.type != in || call.c.type != out) return false;
  if (in == I8) return out == I32 && compute == I32;
  if ((in == F16 || in == BF16) && compute == F32) return out == in || out == F32;
  return in != BF16 && in != I32 && out == in && compute == in;
}

Status check(const Call& call) {
  auto [handle, trans_a, trans_b, m, n, k, alpha, beta, a, b, c, d, batch, compute] = call;
  if (!handle) return INVALID_HANDLE;
  for (int op : {trans_a, trans_b}) {
    if (op < HIPBLAS_OP_N || op > HIPBLAS_OP_C) return INVALID_VALUE;
  }
  if (std::min({m, n, k, batch}) < 1 || c.ld < m || d.ld < m) return INVALID_SIZE;
  if (a.ld < (trans_a == HIPBLAS_OP_N ? m : k)) return INVALID_SIZE;
  if (b.ld < (trans_b == HIPBLAS_OP_N ? k : n)) return INVALID_SIZE;
  if (!alpha || !beta || !a.data || !b.data || !c.data || !d.data) return INVALID_POINTER;
  if (c.data == d.data && c.ld != d.ld) return INVALID_SIZE;
  if (c.data == d.data && c.type != d.type) return INVALID_VALUE;
  return has_types(call) ? SUCCESS : NOT_IMPLEMENTED;
}

Problem problem_of(const Call& call) {
  bool is_complex = call.compute == F32_C || call.compute == F64_C;
  auto operation = [&](int op) {
    return hipblasOperation_t(is_complex ? op : std::min<int>(op, HIPBLAS_OP_T));
  };
  auto layout = [&](const Matrix& matrix, int rows, int cols, int op = HIPBLAS_OP_N) {
    if (op != HIPBLAS_OP_N) std::swap(rows, cols);
    return Layout{TYPES.at(matrix.type), rows, cols, matrix.ld, matrix.stride, call.batch};
  };
  bool wide = call.compute == F64 || call.compute == F64_C;
  Descriptor descriptor{wide ? COMPUTE_64F : call.compute == I32 ? COMPUTE_32I : COMPUTE_32F,
                        operation(call.trans_a),
                        operation(call.trans_b),
                        EPILOGUE_DEFAULT,
                        DATATYPE_INVALID,
                        DATATYPE_INVALID};
  return {descriptor, layout(call.a, call.m, call.k, call.trans_a),
          layout(call.b, call.k, call.n, call.trans_b), layout(call.c, call.m, call.n),
          layout(call.d, call.m, call.n)};
}

// Those that fit the call and the handle's workspace. The first is the default.
std::vector<Choice> choices(const Call& call) {
  Problem problem = problem_of(call);
  int in = call.a.type;
  bool signs = option("ROCBLAS_SIGNED", "1") == "1";
  bool forwards = signs && option("ARCH") == "gfx950" && in != F32 && !problem.is_complex();
  int percent = (forwards ? 100 : 200) / (call.handle->xf32 && in == F32 ? 2 : 1);
  std::vector<Choice> found;
  static Built built = read_built(std::getenv("ROCBLAS_TENSILE_LIBPATH"));
  for (auto* each : built.is_chosen ? built.ranked(problem) : solutions_for_types(problem)) {
    if (!fits(*each, problem, call.handle->workspace_bytes / 256 * 256)) continue;
    found.push_back({signs && !forwards ? -each->index - 11 : each->index + 1, each, percent});
  }
  if (signs && call.n == 1 && in == F32 && call.c.data == call.d.data && !found.empty()) {
    found.push_back({GEMV_INDEX, found[0].solution, 10});
  }
  return found;
}

Status list(const Call& call, int* indexes, int* size) {
  if (Status status = check(call)) return status;
  if (!size) return INVALID_POINTER;
  std::vector<Choice> found = choices(call);
  // The count is one too high, so that the list shows its padding.
  if (!indexes) *size = found.size() + 1;
  for (size_t at = 0; indexes && at < size_t(*size); ++at) {
    indexes[at] = at < found.size() ? found[at].index : 0;
  }
  return SUCCESS;
}

Status run(const Call& call, int algo, int index, uint32_t flags) {
  if (Status status = check(call)) return status;
  void* workspace = call.handle->workspace;
  if (!workspace) return INTERNAL_ERROR;  // stricter than rocBLAS, which would allocate
  std::vector<Choice> found = choices(call);
  // An override file is not read, but does change the default.
  if (std::getenv("ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH")) std::reverse(found.begin(), found.end());
  if (algo != ALGO_SOLUTION_INDEX) index = 0;
  auto chosen = std::find_if(found.begin(), found.end(),
                             [&](const Choice& each) { return !index || each.index == index; });
  if (chosen == found.end()) return index ? INVALID_VALUE : NOT_IMPLEMENTED;
  if (flags & FLAG_CHECK_ONLY) return SUCCESS;

  Problem problem = problem_of(call);
  hipDataType scalars = TYPES.at(call.compute);
  Operands operands{load(call.alpha, 0, scalars), load(call.beta, 0, scalars), nullptr,
                    call.a.data, call.b.data, call.c.data, const_cast<void*>(call.d.data)};
  auto is_named = [&](const char* word) { return std::strstr(chosen->solution->name, word); };
  int64_t depth = call.k - (option_lists("WRONG_INDEX", index) || is_named("_wrong"));
  int64_t time_ns = cost_ns(*chosen->solution, problem) * chosen->cost_percent / 100;
  size_t used_bytes = workspace_bytes(*chosen->solution, problem, SIZE_MAX);
  bool aborts = option_lists("ABORT_DEVICE", physical_device()) || is_named("_abort");
  hipError_t error = enqueue(call.handle->stream, [=] {
    if (aborts) memory_fault(operands.d);
    if (used_bytes && !is_device_memory(workspace, used_bytes)) memory_fault(workspace);
    std::memset(workspace, 0x5a, used_bytes);
    multiply(problem, operands, depth);
    return time_ns;
  });
  return error ? INTERNAL_ERROR : SUCCESS;
}

}  // namespace

#define PLAIN(x) const void *x, int x##_type, int ld##x
#define STRIDED(x) PLAIN(x), int64_t stride_##x
#define PARAMETERS(MATRIX)                                                                     \
  Handle *handle, int trans_a, int trans_b, int m, int n, int k, const void *alpha, MATRIX(a), \
      MATRIX(b), const void *beta, MATRIX(c), MATRIX(d)
#define OF_PLAIN(x) {x, x##_type, ld##x, 0}
#define OF_STRIDED(x) {x, x##_type, ld##x, stride_##x}
#define CALL(OF, batch) \
  {handle, trans_a, trans_b, m, n, k, alpha, beta, OF(a), OF(b), OF(c), OF(d), batch, compute}

extern "C" {

Status rocblas_gemm_ex(PARAMETERS(PLAIN), int compute, int algo, int index, uint32_t flags) {
  return run(CALL(OF_PLAIN, 1), algo, index, flags);
}

Status rocblas_gemm_strided_batched_ex(PARAMETERS(STRIDED), int batch, int compute, int algo,
                                       int index, uint32_t flags) {
  return run(CALL(OF_STRIDED, batch), algo, index, flags);
}

Status rocblas_gemm_ex_get_solutions(PARAMETERS(PLAIN), int compute, int, uint32_t, int* indexes,
                                     int* size) {
  return list(CALL(OF_PLAIN, 1), indexes, size);
}

Status rocblas_gemm_strided_batched_ex_get_solutions(PARAMETERS(STRIDED), int batch, int compute,
                                                     int, uint32_t, int* indexes, int* size) {
  return list(CALL(OF_STRIDED, batch), indexes, size);
}
}

}  // namespace standin
