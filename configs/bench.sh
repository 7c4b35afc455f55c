#!/bin/bash
# Bench commands are read, never executed. A repeated line counts as another call.
./rocblas-bench -f gemm -r s --transposeA N --transposeB T -m 384 -n 256 -k 192 --lda 384 --ldb 256 --ldc 384
./rocblas-bench -f gemm_strided_batched -r s -m 96 -n 64 -k 32 --batch_count 12 \
    --lda 96 --stride_a 3072 --ldb 32 --stride_b 0 --ldc 96 --stride_c 6144
hipblaslt-bench -m 768 -n 8 -k 512 --transA T --transB N -r bf16_r --bias_vector
hipblaslt-bench -m 768 -n 8 -k 512 --transA T --transB N -r bf16_r --bias_vector
