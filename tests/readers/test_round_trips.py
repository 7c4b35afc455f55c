"""Random problems, written out in a format, read back unchanged."""

import json
from random import Random

import pytest
import yaml

from sweep.core.problem import Problem

LETTERS = {"f16": "H", "bf16": "B", "f32": "S", "f64": "D"}
TORCH = {"f16": "Half", "bf16": "BFloat16", "f32": "float", "f64": "double"}
FP8 = {"f8_ocp": "Float8_e4m3fn", "bf8_fnuz": "Float8_e5m2fnuz", "f8_fnuz": "Float8_e4m3fnuz"}


def common(rng):
    sizes = {name: rng.randint(1, 9999) for name in "mnk"} | {"batch": rng.choice([1, 3, 64])}
    transposes = {"trans_a": rng.choice("NT"), "trans_b": rng.choice("NT")}
    return sizes | transposes | {"dtype": rng.choice(list(LETTERS))}


def padded(rng):
    return {f"ld{name}": rng.randint(10_000, 20_000) for name in "abcd"}


def own_keys(rng):
    fields = common(rng) | padded(rng) | {"stride_b": rng.choice([0, 10**9])}
    fields |= {"alpha": rng.uniform(-2, 2), "beta": rng.choice([0, 0.5])}
    fields |= {"d_type": "f32", "c_type": "f16", "bias_type": rng.choice(list(LETTERS))}
    fields |= {
        "sparse": rng.choice(["none", "a", "b"]),
        "scale_a": rng.choice(["none", "vector"]),
    }
    problem = Problem.create(**fields)
    return problem, {"trans": fields.pop("trans_a") + fields.pop("trans_b")} | fields


def native(rng):
    problem, fields = own_keys(rng)
    return problem, yaml.safe_dump(fields)


def table(rng):
    problem, fields = own_keys(rng)
    names, delimiter = rng.sample(list(fields), len(fields)), rng.choice(",;\t")
    cells = [str(fields[name]) for name in names]
    return problem, f"{delimiter.join(names).upper()}\n{delimiter.join(cells)}\n"


def aiter(rng):
    m, n, k, batch = (rng.randint(1, 9999) for _ in range(4))
    types = {"f16": "float16", "bf16": "bfloat16", "f32": "float32"}
    dtype, output = rng.choices(list(types), k=2)
    bias, scaled, shuffled = rng.choices([True, False], k=3)
    fields = {"c_type": output, "d_type": output, "bias_type": output if bias else None}
    fields |= dict.fromkeys(("scale_a", "scale_b"), "scalar" if scaled else "none")
    fields["swizzle_a"] = shuffled
    return Problem.create(m, n, k, dtype, batch=batch, trans_a="T", **fields), (
        "B,M,N,K,bias,dtype,outdtype,scaleAB,bpreshuffle\n"
        f"{batch},{n},{m},{k},{bias},torch.{types[dtype]},torch.{types[output]},{scaled},{shuffled}"
    )


def tunableop(rng):
    fields, is_recent = common(rng), rng.random() < 0.7
    kind = rng.choice(["Gemm", "GemmAndBias", "GemmStridedBatched", "ScaledGemm"])
    pair, types = fields["trans_a"] + fields["trans_b"], TORCH[fields["dtype"]]
    params = pair.lower() + "_{m}_{n}_{k}".format(**fields)
    if kind == "GemmStridedBatched":
        params += f"_B_{fields['batch']}"
    else:
        fields["batch"] = 1
    if is_recent:
        fields |= padded(rng)
        fields["ldd"] = fields["ldc"]
        params += "_ld_{lda}_{ldb}_{ldc}".format(**fields)
    if kind == "GemmAndBias":
        fields["bias_type"] = fields["dtype"]
    elif kind == "ScaledGemm":
        fields["a_type"], fields["b_type"] = rng.choices(list(FP8), k=2)
        types = f"{FP8[fields['a_type']]}_{FP8[fields['b_type']]}_{types}"
        row_wise = is_recent and rng.random() < 0.5
        fields |= dict.fromkeys(("scale_a", "scale_b"), "vector" if row_wise else "scalar")
        if is_recent:
            fields["bias_type"] = rng.choice([None, "bf16"])
            params += f"_rw_{row_wise:d}_bias_{TORCH.get(fields['bias_type'])}"
    elif types == "float" and rng.random() < 0.5:
        types, fields["compute_type"] = "tf32", "xf32"
    result = rng.choice(["", ",Default,inf", ",Gemm_Rocblas_-7,0.25"])
    return Problem.create(**fields), f"{kind}TunableOp_{types}_{pair},{params}{result}\n"


def sequence(rng):
    p = Problem.create(**common(rng), alpha=rng.uniform(-2, 2), beta=rng.choice([0, 1]))
    layer = {"LayerType": "GEMM", "Size": [p.m, p.n, p.k, p.batch], "Alpha": p.alpha}
    layer |= {"Beta": p.beta, "TransposeA": p.trans_a == "T", "TransposeB": p.trans_b == "T"}
    layer |= {f"DataType{name}": f"{p.a_type}_r" for name in "ABCD"}
    return p, yaml.safe_dump({"Layers": [layer | {"ComputeType": f"{p.compute_type}_r"}]})


def tensile_types(p):
    letter = LETTERS[p.a_type]
    return {"DataType": letter, "DestDataType": letter, "ComputeDataType": LETTERS[p.compute_type]}


def tensile(rng):
    p = Problem.create(**common(rng), **padded(rng), beta=1)
    kind = {"OperationType": "GEMM", "Batched": True, "HighPrecisionAccumulate": "16" in p.a_type}
    kind |= tensile_types(p) | {"TransposeA": p.trans_a == "T", "TransposeB": p.trans_b == "T"}
    exact = [p.m, p.n, p.batch, p.k, p.ldd, p.ldc, p.lda, p.ldb]
    config = {"GlobalParameters": {"DataInitTypeAlpha": 1, "DataInitTypeBeta": 1}}
    config |= {"BenchmarkFinalParameters": [{"ProblemSizes": [{"Exact": exact}]}]}
    return p, json.dumps(config | {"ProblemType": kind, "ForkParameters": [{"DepthU": [8]}]})


def geko(rng):
    p = Problem.create(**common(rng))
    config = {"ARCH": "gfx950", "TRANSA": p.trans_a, "TRANSB": p.trans_b, "EPILOGUES": False}
    return p, yaml.safe_dump(config | tensile_types(p) | {"Sizes": [[p.m, p.n, p.batch, p.k]]})


@pytest.mark.parametrize("write", [native, table, aiter, tunableop, sequence, tensile, geko])
def test_a_problem_reads_back_unchanged(problems, write):
    for seed in range(60):
        problem, text = write(Random(seed))
        assert [(each, each.id) for each in problems(text)] == [(problem, problem.id)], text
