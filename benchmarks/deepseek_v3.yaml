# DeepSeek-V3's eight dense weights in block-scaled fp8, with tensor parallelism over 8 GPUs.
trans: TN
dtype: f8
scale_a: block128x128
scale_b: block1x128
n: [16, 128, 4096]
problems:
  - {m: 2112, k: 7168}  # q_a_proj and kv_a_proj_with_mqa, fused
  - {m: 3072, k: 1536}  # q_b_proj
  - {m: 4096, k: 512}  # kv_b_proj
  - {m: 7168, k: 2048}  # o_proj
  - {m: 4608, k: 7168}  # gate_up_proj
  - {m: 7168, k: 2304}  # down_proj
  - {m: 512, k: 7168}  # the shared expert's gate_up_proj
  - {m: 7168, k: 256}  # its down_proj
