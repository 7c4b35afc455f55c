# Two layers of DeepSeek-V3 on one of eight GPUs, at the token counts of vLLM's own files.
# Run it with --provider vllm or --provider sglang: see docs/serving.md.
dtype: f8
trans: TN
scale_a: block128x128
scale_b: block1x128
n: [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096]
problems:
  - {m: 2112, k: 7168}
  - {m: 256, k: 7168, experts: 256, top_k: 8}
