// HIP's commonest names, for clang when it compiles without HIP's headers.

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))

struct sweep_axes { unsigned x, y, z; };
#define SWEEP_AXES(of) (sweep_axes{of##_x(), of##_y(), of##_z()})
#define threadIdx SWEEP_AXES(__builtin_amdgcn_workitem_id)
#define blockIdx SWEEP_AXES(__builtin_amdgcn_workgroup_id)
#define blockDim SWEEP_AXES(__builtin_amdgcn_workgroup_size)

static __device__ __forceinline__ void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
