# bf16 forks for benchmarks/tensile_build.py.
ProblemType: {OperationType: GEMM, DataType: B, DestDataType: B, ComputeDataType: S,
  HighPrecisionAccumulate: true, TransposeA: true, TransposeB: false, Batched: true}
ForkParameters:
- MatrixInstruction:
  - [16, 16, 16, 1, 1, 2, 2, 2, 2]
  - [16, 16, 16, 1, 1, 4, 2, 2, 2]
  - [16, 16, 16, 1, 1, 4, 4, 2, 2]
  - [16, 16, 16, 1, 1, 2, 4, 4, 1]
  - [32, 32, 8, 1, 1, 2, 1, 2, 2]
  - [32, 32, 8, 1, 1, 2, 2, 2, 2]
- DepthU: [32, 64]
- PrefetchGlobalRead: [1, 2]
- 1LDSBuffer: [0, 1]
- TransposeLDS: [0, 1]
- SourceSwap: [false, true]
