# A first sweep, small enough for a CPU:  sweep run configs/quickstart.yaml -o out/
problems:
  - sizes: [256x256x256, 512x128x384]
    dtype: f32
  - m: 128..512..x2        # 128, 256, 512
    n: 16
    k: 512
    trans: TN
    dtype: bf16
    bias: true
    calls: 32
timing:
  cold: 2
  hot: 10
