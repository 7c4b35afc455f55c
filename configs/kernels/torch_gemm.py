"""PyTorch code to race. It gets the operands through DLPack, with no copy.

sweep run --size 1024x1024x1024 --dtype bf16 --kernel configs/kernels/torch_gemm.py
"""

import torch

import sweep


@sweep.kernel({"pieces": [1, 2, 4]}, default={"pieces": 1}, eager=True)
def my_torch(a, b, d, pieces):
    a, b, d = map(torch.from_dlpack, (a, b, d))
    for columns, result in zip(b.T.chunk(pieces), d.T.chunk(pieces), strict=True):
        torch.mm(columns, a.T, out=result)
