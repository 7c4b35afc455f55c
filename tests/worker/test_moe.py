"""An MoE layer's routing, reference and tolerance, on the CPU and in the GPU's kernels."""

import numpy as np
import pytest

from sweep import Problem, SweepError, Unsupported
from sweep.core.routing import route
from sweep.worker.operands.footprint import Footprint
from tests.standin.child import on_standin
from tests.support.operations import MOE
from tests.support.rig import Rig, either_runtime


def spread(scales, shape, block):
    if scales is None:
        return 1
    values = scales.array().astype(float)
    whole = values.repeat(block[0], axis=1).repeat(block[1], axis=2)
    return values if values[0].size == 1 and shape[1] < 128 else whole[:, : shape[1], : shape[2]]


@either_runtime
@pytest.mark.parametrize("problem", MOE, ids=str)
@on_standin()
def test_the_reference_takes_each_pair_to_its_expert(name, problem):
    rig = Rig(name, problem)
    rig.runtime.synchronize()
    for is_down, (own, exact) in enumerate(
        zip(rig.operands.members, rig.buffers.references, strict=True)
    ):
        weights, tokens = own.a.array().astype(float).mT, own.b.array().astype(float)
        weights *= spread(own.scale_a, weights.shape, (128, 128))
        tokens *= spread(own.scale_b, tokens.shape, (128, 1))
        ids, factors = (each.array()[0].T.ravel() for each in (own.topk_ids, own.topk_weights))
        expected = [
            weights[expert] @ (factors[pair] * tokens[0, :, pair])
            if is_down
            else weights[expert] @ tokens[0, :, pair // problem.top_k]
            for pair, expert in enumerate(ids)
        ]
        assert np.std(expected) > 0.1 and len(set(ids)) > 1
        np.testing.assert_allclose(exact["d"].array()[0].T, expected, rtol=1e-9, atol=1e-9)
    assert [rig.fault(rig.gemm(position)) for position in (0, 1)] == ["", ""]


def test_leaving_out_the_routed_weights_is_caught():
    rig = Rig("cpu", MOE[0])
    up, down = rig.operands.members
    fault = rig.fault_with(members=(up, down._replace(topk_weights=None)))
    assert "off by" in fault and fault.endswith("of the second GEMM)")


def test_routings_differ_as_their_names_say():
    def shares(routing):
        ids = route(routing, 8, 2, 4000)
        assert (ids[:, 0] != ids[:, 1]).all()
        return np.bincount(ids.ravel(), minlength=8) / ids.size

    assert shares("uniform") == pytest.approx(1 / 8, abs=0.02)
    assert shares("skewed").max() > 4 * shares("skewed").min()
    recorded = shares("90 0 0 0 5 5 0 0")
    assert recorded[[1, 2, 3, 6, 7]].sum() == 0 and recorded[0] > 0.45


def test_flops_and_rotation_count_only_what_the_tokens_reach():
    layer = Problem.create(768, 1, 2048, "bf16", experts=128, top_k=8)
    assert (layer.op, layer.flops) == ("moe", 2 * 8 * 3 * 768 * 2048)
    touched_bytes = Footprint(layer, 0, validated=False).touched_bytes
    assert touched_bytes == pytest.approx(8 * 3 * 768 * 2048 * 2, rel=0.01)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"experts": 4}, "experts is 4 and top_k 0"),
        ({"experts": 2, "top_k": 3}, "top_k no more than experts"),
        ({"experts": 3, "top_k": 1, "routing": [1, 2]}, "routing has 2 counts"),
        ({"experts": 3, "top_k": 2, "routing": [1, 0, 0]}, "at least 2 of them above 0"),
        ({"experts": 2, "top_k": 1, "dtype": "f32"}, "is in bf16 or f16"),
        ({"experts": 2, "top_k": 1, "beta": 1}, "MoE with beta"),
    ],
)
def test_a_layer_without_meaning_is_refused(fields, words):
    with pytest.raises((SweepError, Unsupported), match=words):
        Problem.create(8, 8, 8, **{"dtype": "bf16"} | fields).operation.require_measurable()
