# A group, and each gradient epilogue and extra output that cuBLASLt has.
trans: TN
dtype: bf16
problems:
  - {members: [2048x192x1024, 2048x0x1024, 2048x7x1024, 2048x64x1024, 2048x33x1024, 2048x120x1024]}
  - {sizes: 2048x512x1024, trans: NN, activation: dgelu}
  - {sizes: 2048x512x1024, trans: NN, activation: dgelu, bias_gradient: d}
  - {sizes: 2048x512x1024, trans: NN, activation: drelu}
  - {sizes: 2048x512x1024, trans: NN, activation: drelu, bias_gradient: d}
  - {sizes: 2048x1024x512, trans: NT, bias_gradient: a}
  - {sizes: 2048x1024x512, trans: NT, bias_gradient: b}
  - {sizes: 2048x512x1024, activation: gelu, e_type: bf16, bias_type: bf16}
  - {sizes: 2048x512x1024, dtype: f8, c_type: bf16, d_type: f8, amax: true, scale_d: scalar}
