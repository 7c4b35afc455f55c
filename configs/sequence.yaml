# A feed-forward block in hipblaslt-sequence's format: timed as one pass, tuned, and timed again.
GeneralSettings:
  ColdIter: 20
  Iter: 10
  Rotating: 64
  PrintKernelInfo: true
Layers:
  - &up
    LayerType: GEMM
    Name: up
    Size: [512, 32, 128]
    Alpha: 1
    Beta: 0
    TransposeA: true
    TransposeB: false
    DataTypeA: f16_r
    DataTypeB: f16_r
    DataTypeC: f16_r
    DataTypeD: f16_r
    ComputeType: f32_r
    Epilogue: HIPBLASLT_EPILOGUE_RELU_BIAS
    BiasType: f16_r
  - <<: *up
    Name: down
    Size: [128, 32, 512]
    Epilogue: HIPBLASLT_EPILOGUE_BIAS
  - LayerType: FLUSH
