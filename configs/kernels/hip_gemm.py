"""A kernel to race, in source that is both HIP and CUDA.

sweep run --size 1024x1024x1024 --dtype f32 --kernel configs/kernels/hip_gemm.py
"""

import sweep

SOURCE = sweep.Source("""
extern "C" __global__ void columns(
    const float* a, const float* b, float* d, int m, int n, int k, int lda, int ldb, int ldd) {
  int row = blockIdx.x * blockDim.x + threadIdx.x, first = blockIdx.y * COLUMNS;
  if (row >= m) return;
  float sums[COLUMNS] = {};
  for (int i = 0; i < k; ++i)
    for (int j = 0; j < COLUMNS; ++j) sums[j] += a[row + i * lda] * b[i + (first + j) * ldb];
  for (int j = 0; j < COLUMNS; ++j) d[row + (first + j) * ldd] = sums[j];
}
""")


@sweep.kernel(
    {"threads": [64, 128, 256], "columns": [1, 4, 8, 16]},
    constraint=lambda n, columns: n % columns == 0,
    accepts=lambda problem: {*problem.types, problem.trans_a, problem.trans_b} == {"f32", "N"},
)
def my_source(a, b, d, m, n, k, threads, columns):
    grid = (m + threads - 1) // threads, n // columns
    lds = a.stride(1), b.stride(1), d.stride(1)
    SOURCE.columns[grid, threads](a, b, d, m, n, k, *lds, COLUMNS=columns)
