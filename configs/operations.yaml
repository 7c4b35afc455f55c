# The products of today's models, small enough for a laptop. docs/operations.md explains the keys.
trans: TN
problems:
  # A linear layer in DeepSeek's fp8: 128 x 128 blocks of weights, and 1 x 128 of each token.
  - {sizes: 512x16x1024, dtype: f8, scale_a: block128x128, scale_b: block1x128}
  - {sizes: 512x16x1024, dtype: f4, scale_a: mx32, scale_b: mx32, permuted_scales: [false, true]}
  - {sizes: 512x16x1024, dtype: bf16, swizzle_a: true}
  # Three experts, one of which got no tokens.
  - {members: [256x48x512, 256x0x512, 256x7x512], dtype: bf16}
  - {sizes: 256x64x512, dtype: bf16, activation: dgelu, bias_gradient: d}
