"""Random kernels on a real GPU. Run this file under compute-sanitizer to check its accesses."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from sweep.core.errors import Unsupported
from sweep.kernels.program import source
from sweep.kernels.targets import target_for
from sweep.providers.loading import load_providers
from tests.support.kernel_cases import TYPES, draw_cases, fault_of
from tests.test_real_gpu import runtime  # noqa: F401 (a fixture)

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("seed", range(4))
def test_every_kernel_is_right(runtime, seed):  # noqa: F811
    (provider,) = load_providers(["kernel"], runtime)
    target = target_for(runtime.device.arch, runtime.device.compute_units)
    cases = draw_cases(target, 3 * len(TYPES), seed, longest=200)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        threads.map(runtime.compiler.compile, [source(k, problem, target) for problem, k in cases])
    faults = {}
    for problem, kernel in cases:
        with suppress(Unsupported):  # it spills
            faults[problem, kernel.name] = fault_of(provider, target, problem, kernel)
    print(f"{len(faults)} of {len(cases)} kernels ran")
    assert not {case: fault for case, fault in faults.items() if fault}
    assert len(faults) > len(cases) / 2
