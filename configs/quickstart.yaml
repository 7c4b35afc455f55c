# A first sweep, small enough for a CPU:  sweep run configs/quickstart.yaml -o out/
problems:
  # Wide, shallow layers. On a CPU, a tile that stays in the cache for the bias and the activation
  # beats a pass over the whole output for each of them.
  - sizes: [2048x1024x32, 1024x1024x64]
    dtype: f32
    bias: true
    activation: gelu
    calls: 12
  # A plain square product, on which the library's own blocking is hard to beat.
  - sizes: [256x256x256]
    dtype: f32
timing:
  cold: 2
  hot: 10
