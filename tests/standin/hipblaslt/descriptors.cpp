// The handle, and the objects that describe a problem.
#include <unistd.h>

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

extern "C" {

hipblasStatus_t hipblasLtCreate(void** handle) {
  if (context_error()) return HIPBLAS_STATUS_NOT_INITIALIZED;
  if (const char* log = std::getenv("HIPBLASLT_LOG_FILE")) (void)!truncate(log, 0);
  *handle = new char;
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasLtGetVersion(void* handle, int* version) {
  if (!handle) return HIPBLAS_STATUS_NOT_INITIALIZED;
  *version = std::stoi(option("VERSION", "100401"));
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
  return HIPBLAS_STATUS_INVALID_VALUE;
}

hipblasStatus_t hipblasLtMatmulDescCreate(Descriptor** descriptor,
                                          hipblasComputeType_t compute_type,
                                          hipDataType scale_type) {
  if (compute_type == COMPUTE_16F) return HIPBLAS_STATUS_INVALID_VALUE;
  if (scale_type != HIP_R_32F && scale_type != HIP_R_64F) return HIPBLAS_STATUS_INVALID_VALUE;
  *descriptor = new Descriptor{compute_type,     HIPBLAS_OP_N,     HIPBLAS_OP_N,
                               EPILOGUE_DEFAULT, DATATYPE_INVALID, nullptr};
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasLtMatmulDescSetAttribute(Descriptor* descriptor, int attribute,
                                                const void* value, size_t size_bytes) {
  if (!descriptor) return HIPBLAS_STATUS_NOT_INITIALIZED;
  switch (attribute) {
    case 0: return assign(descriptor->trans_a, value, size_bytes);
    case 1: return assign(descriptor->trans_b, value, size_bytes);
    case 2: return assign(descriptor->epilogue, value, size_bytes);
    case 3: return assign(descriptor->bias, value, size_bytes);
    case 4: return assign(descriptor->bias_type, value, size_bytes);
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
