"""Real faults on a real GPU, raced beside a few of the vendor's solutions."""

from ctypes import c_uint64, c_void_p
from dataclasses import replace

from sweep import Provider, Solution
from sweep.core.operands import Span
from sweep.providers.loading import load_providers
from sweep.runtimes.gpu import kernel_source

# It ends by itself, since the GPU may be shared.
OVERRUN_S = 8
_SOURCE = """
KERNEL(64) traps(u8* unused, u64 limit_ns) {
#if defined(__AMDGCN__)
  __builtin_trap();
#else
  __trap();
#endif
}

KERNEL(64) overruns(u8* unused, u64 limit_ns) {
  u64 start_ns = wall_clock_ns();
  for (u32 polls = 0; polls < (1u << 24) && wall_clock_ns() - start_ns < limit_ns; ++polls) {
    pause_briefly();
  }
}
"""


class Faulty(Provider):
    name = "faulty"
    keeps_code_loaded = True  # so that the faults strike in the middle of a queue
    faults = ("traps", "overruns")

    def __init__(self, runtime):
        super().__init__(runtime)
        self._vendor, _ = load_providers([], runtime)
        self._module = runtime.load(runtime.compile(kernel_source() + _SOURCE))

    def solutions(self, problem, workspace_bytes):
        return [*self._vendor.solutions(problem, workspace_bytes)[:40], *map(Solution, self.faults)]

    def default(self, problem, workspace_bytes):
        return self._vendor.default(problem, workspace_bytes)

    def prepare(self, problem, solution):
        if solution.handle:
            return self._vendor.prepare(problem, solution)
        kernel = self.runtime.function(self._module, solution.name)
        arguments = c_void_p(), c_uint64(OVERRUN_S * 10**9)
        return lambda operands: self.runtime.launch(kernel, 1, 1, arguments)


class Wrong(Faulty):
    """Each of these is the vendor's default on a smaller problem, or next to nothing."""

    faults = ("writes_nothing", "skips_far_edge", "returns_nan", "drops_last_k", "writes_past_end")

    def solutions(self, problem, workspace_bytes):
        return list(map(Solution, self.faults))

    def prepare(self, problem, solution):
        smaller = {"skips_far_edge": {"n": problem.n - 1}, "drops_last_k": {"k": problem.k - 8}}
        problem = replace(problem, **smaller.get(solution.name, {}))
        gemm = self._vendor.prepare(problem, self._vendor.default(problem, 0))

        def launch(operands):
            output = operands.d
            if solution.name != "writes_nothing":
                gemm(operands)
            if solution.name == "returns_nan":
                self.runtime.set_bytes(Span(output.address, 2), 0x7F)
            if solution.name == "writes_past_end":
                self.runtime.set_bytes(Span(output.address + output.layout.span_bytes, 2), 0)

        return launch
