// The few things that differ between AMD and NVIDIA. No headers are included, so that hipRTC,
// plain clang and NVRTC all accept the same text.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#if defined(__AMDGCN__)

#define KERNEL(threads) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, threads))) void
#define DEVICE static inline __attribute__((device, always_inline))
#define SHARED static __attribute__((shared))

DEVICE u32 thread_id() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE u32 block_id() { return __builtin_amdgcn_workgroup_id_x(); }

DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DEVICE void atomic_add(u64* target, u64 value) { __atomic_fetch_add(target, value, __ATOMIC_RELAXED); }
DEVICE void atomic_or(u64* target, u64 value) { __atomic_fetch_or(target, value, __ATOMIC_RELAXED); }
DEVICE void atomic_max(u64* target, u64 value) { __atomic_fetch_max(target, value, __ATOMIC_RELAXED); }

// Atomics without a scope reach the whole system, so these bypass the GPU's caches.
DEVICE u32 load_from_host(u32* word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }
DEVICE void store_to_host(u32* word, u32 value) { __atomic_store_n(word, value, __ATOMIC_RELAXED); }

// The real-time counter runs at 100 MHz, whatever the shader clock does.
DEVICE u64 wall_clock_ns() { return __builtin_amdgcn_s_memrealtime() * 10; }
DEVICE void pause_briefly() { __builtin_amdgcn_s_sleep(16); }

// The invalidation needs sixteen wait states before the wave ends.
DEVICE void invalidate_instruction_cache() { asm volatile("s_icache_inv\n s_nop 7\n s_nop 7"); }

#else

#pragma nv_diag_suppress 177  // no kernel uses every function, and the log should show real faults

#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads) void
#define DEVICE static __device__ __forceinline__
#define SHARED __shared__

DEVICE u32 thread_id() { return threadIdx.x; }
DEVICE u32 block_id() { return blockIdx.x; }
DEVICE void barrier() { __syncthreads(); }
DEVICE void atomic_add(u64* target, u64 value) { atomicAdd(target, value); }
DEVICE void atomic_or(u64* target, u64 value) { atomicOr(target, value); }
DEVICE void atomic_max(u64* target, u64 value) { atomicMax(target, value); }
DEVICE u32 load_from_host(u32* word) { return *(volatile u32*)word; }
DEVICE void store_to_host(u32* word, u32 value) { *(volatile u32*)word = value; }

DEVICE u64 wall_clock_ns() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

DEVICE void pause_briefly() { __nanosleep(500); }
DEVICE void invalidate_instruction_cache() {}  // PTX has no such instruction

#endif
