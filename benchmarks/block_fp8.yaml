# DeepSeek-V3's fused q_a_proj and kv_a_proj_with_mqa, at the token counts of vLLM's own files.
dtype: f8
trans: TN
scale_a: block128x128
scale_b: block1x128
n: [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096]
problems:
  - {m: 2112, k: 7168}
