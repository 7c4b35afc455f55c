// The handle, and the objects that describe a problem.
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "hip/runtime.h"
#include "hipblaslt/library.h"
#include "options.h"

namespace standin {

// As upstream, a buffer may be too large but not too small.
template <class T>
static hipblasStatus_t assign(T& field, const void* value, size_t size_bytes) {
  if (!value || size_bytes < sizeof(T)) return HIPBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, sizeof(T));
  return HIPBLAS_STATUS_SUCCESS;
}

template <class T>
static hipblasStatus_t destroy(T* object) {
  if (!object) return HIPBLAS_STATUS_INVALID_VALUE;
  delete object;
  return HIPBLAS_STATUS_SUCCESS;
}

int version() { return std::stoi(option("VERSION", "100401")); }

// ROCm 6.4 has no scale modes, and takes a vector of scales through a pointer of its own.
static hipblasStatus_t set_vector(const void*& scale, int32_t& mode, const void* value,
                                  size_t size_bytes) {
  mode = SCALE_OUTER_VECTOR;
  return assign(scale, value, size_bytes);
}

extern "C" {

hipblasStatus_t hipblasLtCreate(void** handle) {
  if (context_error()) return HIPBLAS_STATUS_NOT_INITIALIZED;
  if (const char* log = std::getenv("HIPBLASLT_LOG_FILE")) (void)!truncate(log, 0);
  *handle = new char;
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasLtGetVersion(void* handle, int* number) {
  if (!handle) return HIPBLAS_STATUS_NOT_INITIALIZED;
  *number = version();
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasLtGetGitRevision(void* handle, char* revision) {
  if (!handle) return HIPBLAS_STATUS_NOT_INITIALIZED;
  std::strcpy(revision, option("REVISION", "standin").c_str());
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasLtMatrixLayoutCreate(Layout** layout, hipDataType type, int64_t rows,
                                            int64_t cols, int64_t ld) {
  *layout = new Layout{type, rows, cols, ld, 0, 1};
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value,
                                                  size_t size_bytes) {
  if (!layout) return HIPBLAS_STATUS_NOT_INITIALIZED;
  if (attribute == 0) return assign(layout->batch_count, value, size_bytes);
  if (attribute == 1) return assign(layout->batch_stride, value, size_bytes);
  if (attribute == 3) return assign(layout->order, value, size_bytes);
  return HIPBLAS_STATUS_INVALID_VALUE;
}

hipblasStatus_t hipblasLtMatmulDescCreate(Descriptor** descriptor,
                                          hipblasComputeType_t compute_type,
                                          hipDataType scale_type) {
  auto known = {HIP_R_32F, HIP_R_64F, HIP_R_32I, HIP_C_32F, HIP_C_64F};
  if (!std::count(known.begin(), known.end(), scale_type)) return HIPBLAS_STATUS_INVALID_VALUE;
  *descriptor = new Descriptor{compute_type,     HIPBLAS_OP_N,     HIPBLAS_OP_N,
                               EPILOGUE_DEFAULT, DATATYPE_INVALID, DATATYPE_INVALID};
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasLtMatmulDescSetAttribute(Descriptor* descriptor, int attribute,
                                                const void* value, size_t size_bytes) {
  if (!descriptor) return HIPBLAS_STATUS_NOT_INITIALIZED;
  if (is_rocm_6()) {
    auto& its = *descriptor;
    if (attribute == 31 || attribute == 32) return HIPBLAS_STATUS_INVALID_VALUE;
    if (attribute == 102) return set_vector(its.scale_a, its.scale_a_mode, value, size_bytes);
    if (attribute == 103) return set_vector(its.scale_b, its.scale_b_mode, value, size_bytes);
  }
  switch (attribute) {
    case 0: return assign(descriptor->trans_a, value, size_bytes);
    case 1: return assign(descriptor->trans_b, value, size_bytes);
    case 2: return assign(descriptor->epilogue, value, size_bytes);
    case 3: return assign(descriptor->bias, value, size_bytes);
    case 4: return assign(descriptor->bias_type, value, size_bytes);
    case 5: return assign(descriptor->scale_a, value, size_bytes);
    case 6: return assign(descriptor->scale_b, value, size_bytes);
    case 7: return assign(descriptor->scale_c, value, size_bytes);
    case 8: return assign(descriptor->scale_d, value, size_bytes);
    case 10: return assign(descriptor->e, value, size_bytes);
    case 11: return assign(descriptor->lde, value, size_bytes);
    case 12: return assign(descriptor->stride_e, value, size_bytes);
    case 13: return assign(descriptor->pointer_mode, value, size_bytes);
    case 14: return assign(descriptor->amax, value, size_bytes);
    case 22: return assign(descriptor->e_type, value, size_bytes);
    case 31: return assign(descriptor->scale_a_mode, value, size_bytes);
    case 32: return assign(descriptor->scale_b_mode, value, size_bytes);
    case 102: return assign(descriptor->activation_arguments[0], value, size_bytes);
    case 103: return assign(descriptor->activation_arguments[1], value, size_bytes);
    default: return HIPBLAS_STATUS_INVALID_VALUE;
  }
}

// A preference is nothing but its workspace limit.
hipblasStatus_t hipblasLtMatmulPreferenceCreate(uint64_t** preference) {
  *preference = new uint64_t(0);
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasLtMatmulPreferenceSetAttribute(uint64_t* preference, int attribute,
                                                      const void* value, size_t size_bytes) {
  if (!preference) return HIPBLAS_STATUS_NOT_INITIALIZED;
  return attribute == 1 ? assign(*preference, value, size_bytes) : HIPBLAS_STATUS_INVALID_VALUE;
}

hipblasStatus_t hipblasLtMatrixLayoutDestroy(Layout* layout) { return destroy(layout); }
hipblasStatus_t hipblasLtMatmulDescDestroy(Descriptor* descriptor) { return destroy(descriptor); }
hipblasStatus_t hipblasLtMatmulPreferenceDestroy(uint64_t* preference) {
  return destroy(preference);
}
}

}  // namespace standin
