// The C++ API, declared as upstream declares it, so that the compiler mangles the names and lays
// out the vectors and strings.
#include <cstring>

#include "hip/runtime.h"
#include "hipblaslt/library.h"
#include "options.h"

struct ihipStream_t;

using namespace standin;

namespace hipblaslt_ext {

enum class GemmType { HIPBLASLT_GEMM = 1, HIPBLASLT_GROUPED_GEMM = 2 };

// A grouped solution is a plain one of f16 or bf16, under an index that no plain call takes.
constexpr int FIRST_GROUPED = 100000;

static const Solution* grouped_at(int index) {
  return index < FIRST_GROUPED ? nullptr : solution_at(index - FIRST_GROUPED);
}

hipblasStatus_t getAllAlgos(void* handle, GemmType gemm_type, hipblasOperation_t trans_a,
                            hipblasOperation_t trans_b, hipDataType a, hipDataType b, hipDataType c,
                            hipDataType d, hipblasComputeType_t compute_type,
                            std::vector<Result>& results) {
  if (!handle) return HIPBLAS_STATUS_NOT_INITIALIZED;
  int first = gemm_type == GemmType::HIPBLASLT_GEMM ? 0 : FIRST_GROUPED;
  if (compute_type == COMPUTE_TF32) compute_type = COMPUTE_32F;  // as in the heuristic
  results.clear();
  if (first && a != HIP_R_16F && a != HIP_R_16BF) return HIPBLAS_STATUS_SUCCESS;
  for (const Solution* each :
       solutions_for_types({{compute_type, trans_a, trans_b}, {a}, {b}, {c}, {d}})) {
    // The real order is that of a set of pointers, so nothing may rely on it.
    results.insert(results.begin(), {{first + each->index, 0, false, SIZE_MAX}});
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
  if (algo.index < 0) std::abort();  // rocRoller's solutions are in no table
  if (const Solution* grouped = grouped_at(algo.index)) return std::string(grouped->name) + "_GG";
  const Solution* solution = handle ? solution_at(algo.index) : nullptr;
  return solution ? solution->name : "";
}

// One row of the table on the device. The real one has sizes and strides where this has `problem`.
struct UserArguments {
  Problem problem;
  Operands operands;
};

class GemmInstance {
 public:
  virtual ~GemmInstance() {}
  hipblasStatus_t isAlgoSupported(Algo& algo, size_t& needed_bytes);
  hipblasStatus_t initialize(const Algo& algo, void* workspace, bool use_table, ihipStream_t*);

 protected:
  std::vector<UserArguments> members;
  const Solution* chosen = nullptr;
};

class GroupedGemm : public GemmInstance {
  template <class T>
  using List = std::vector<T*>&;

 public:
  GroupedGemm(void* handle, hipblasOperation_t, hipblasOperation_t, hipDataType, hipDataType,
              hipDataType, hipDataType, hipblasComputeType_t);
  hipblasStatus_t setProblem(List<Descriptor>, List<void> alpha, List<void> a, List<Layout>,
                             List<void> b, List<Layout>, List<void> beta, List<void> c,
                             List<Layout>, List<void> d, List<Layout>);
  hipblasStatus_t getDefaultValueForDeviceUserArguments(void* on_host);
  hipblasStatus_t run(void* on_device, ihipStream_t* stream);
};

GroupedGemm::GroupedGemm(void*, hipblasOperation_t, hipblasOperation_t, hipDataType, hipDataType,
                         hipDataType, hipDataType, hipblasComputeType_t) {}

hipblasStatus_t GroupedGemm::setProblem(List<Descriptor> descriptors, List<void> alpha,
                                        List<void> a, List<Layout> of_a, List<void> b,
                                        List<Layout> of_b, List<void> beta, List<void> c,
                                        List<Layout> of_c, List<void> d, List<Layout> of_d) {
  members.clear();
  for (size_t at = 0; at < descriptors.size(); ++at) {
    Problem problem{*descriptors[at], *of_a[at], *of_b[at], *of_c[at], *of_d[at]};
    if (!a[at] || !b[at] || !c[at] || !d[at]) return HIPBLAS_STATUS_INVALID_VALUE;
    Operands operands = operands_of(problem, alpha[at], a[at], b[at], beta[at], c[at], d[at]);
    members.push_back({problem, operands});
  }
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t GemmInstance::isAlgoSupported(Algo& algo, size_t& needed_bytes) {
  const Solution* solution = grouped_at(algo.index);
  needed_bytes = 0;
  for (const UserArguments& member : members) {
    if (!solution || !fits(*solution, member.problem, 0)) return HIPBLAS_STATUS_INVALID_VALUE;
  }
  return members.empty() ? HIPBLAS_STATUS_INVALID_VALUE : HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t GemmInstance::initialize(const Algo& algo, void*, bool use_table, ihipStream_t*) {
  chosen = use_table && !members.empty() ? grouped_at(algo.index) : nullptr;
  return chosen ? HIPBLAS_STATUS_SUCCESS : HIPBLAS_STATUS_INVALID_VALUE;
}

hipblasStatus_t GroupedGemm::getDefaultValueForDeviceUserArguments(void* on_host) {
  std::memcpy(on_host, members.data(), members.size() * sizeof(UserArguments));
  return HIPBLAS_STATUS_SUCCESS;
}

// It costs half of what its members would, one by one.
hipblasStatus_t GroupedGemm::run(void* on_device, ihipStream_t* stream) {
  if (!chosen) return HIPBLAS_STATUS_NOT_INITIALIZED;
  size_t count = members.size() - option_lists("WRONG_INDEX", FIRST_GROUPED + chosen->index);
  auto work = [=, solution = chosen] {
    if (!is_device_memory(on_device, count * sizeof(UserArguments))) memory_fault(on_device);
    int64_t total_ns = 0;
    for (size_t at = 0; at < count; ++at) {
      auto [problem, operands] = static_cast<const UserArguments*>(on_device)[at];
      multiply(problem, operands, problem.k());
      total_ns += cost_ns(*solution, problem) / 2;
    }
    return total_ns;
  };
  bool failed = enqueue(reinterpret_cast<Stream*>(stream), work);
  return failed ? HIPBLAS_STATUS_INTERNAL_ERROR : HIPBLAS_STATUS_SUCCESS;
}

}  // namespace hipblaslt_ext
