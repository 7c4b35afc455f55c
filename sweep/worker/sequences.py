"""This module times a layer sequence as one pass through all its layers."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from statistics import median

from sweep.core.errors import OutOfMemory, Unsupported
from sweep.core.trials import LayerTimes, ProblemResult, SequenceTimes, split_key
from sweep.core.workload import Layer
from sweep.messages import TimeSequence
from sweep.providers import kind_of
from sweep.runtimes.base import Burst
from sweep.worker.context import DeviceContext
from sweep.worker.operands.footprint import copies_wanted
from sweep.worker.runner import ProblemRunner

# Upstream times one set of passes. We repeat it while that is cheap, and report the median.
_MOST_ROUNDS, _BUDGET_US = 9, 500_000

Step = Callable[[], None]


class SequenceTimer:
    """A SequenceTimer times one sequence twice: with its file's solutions, and with the winners."""

    def __init__(self, context: DeviceContext, task: TimeSequence) -> None:
        self._context, self._runtime, self._sequence = context, context.runtime, task.sequence
        self._results, self._spaces = task.results, task.spaces
        self._allowance_s = 0.0  # for one pass

    def run(self) -> SequenceTimes:
        try:
            with ExitStack() as cleanup:
                return self._run(cleanup)
        except OutOfMemory as error:
            return SequenceTimes(reason=f"its layers do not fit in memory together: {error}")

    def _notice(self, text: str) -> None:
        self._context.notices.append(f"{self._sequence.name}: {text}")

    def _copies(self) -> int:
        timing, arch = self._sequence.timing, self._runtime.device.arch
        footprints = [
            self._context.footprint(layer.problem.for_arch(arch), timing)
            for layer in self._sequence.layers
            if layer.problem and self._results[layer.problem.id].winner
        ]
        if not footprints:
            return 1
        wanted = min(
            copies_wanted(footprints, timing.rotating_bytes or 0), max(timing.cold, timing.hot)
        )
        return self._context.fit_copies(footprints, wanted, self._sequence.name)

    def _run(self, cleanup: ExitStack) -> SequenceTimes:
        copies = self._copies()
        layers: list[LayerTimes] = []
        filed: list[Step] = []
        tuned: list[Step] = []
        for layer in self._sequence.layers:
            if not layer.problem:
                layers.append(self._time_flush(layer))
                filed.append(self._runtime.flush_instruction_cache)
                tuned.append(self._runtime.flush_instruction_cache)
                continue
            result = self._results[layer.problem.id]
            if not result.winner:
                layers.append(LayerTimes(layer.name, layer.problem.id, reason=result.reason))
                continue
            runner = ProblemRunner(
                self._context,
                layer.problem,
                self._sequence.timing,
                copies,
                spaces=self._spaces.get(layer.problem.id, ()),
                # Another file may have had the same problem tuned through rocBLAS.
                rocblas_share=_rocblas_share(result),
            )
            cleanup.callback(runner.close)
            layers.append(self._time_layer(layer, runner, result))
            self._allowance_s += self._context.slowest_launch_s(layer.problem)
            if layers[-1].solution and layers[-1].tuned_solution:
                filed.append(runner.step(layers[-1].solution))
                tuned.append(runner.step(layers[-1].tuned_solution))
        if missing := [each.name for each in layers if each.time_us is None]:
            return SequenceTimes(tuple(layers), reason=f"{', '.join(missing)} cannot run")
        return self._time_passes(tuple(layers), filed, tuned)

    def _time_flush(self, layer: Layer) -> LayerTimes:
        if self._runtime.flush_notice:
            self._notice(self._runtime.flush_notice)
        flushes = [self._runtime.flush_instruction_cache] * 10
        time_us = median(self._time_steps_us(flushes) / len(flushes) for _ in range(3))
        return LayerTimes(layer.name, None, time_us=time_us, tuned_time_us=time_us)

    def _filed_solution(
        self, layer: Layer, runner: ProblemRunner, result: ProblemResult
    ) -> tuple[str | None, str]:
        """Returns the solution that the file asks for, or else a substitute and the reason."""
        failed, reason = result.quarantined, ""
        if layer.algo_index is not None:
            key = runner.candidates.key_of_index(layer.algo_index)
            if key and key not in failed:
                runner.check([key])
            if key and key not in failed and key not in runner.failures:
                return key, ""
            fault = "fails on this layer" if key else "does not fit this library build"
            reason = f"AlgoIndex {layer.algo_index} {fault}"
        if result.default_time_us is None:
            reason = reason or "there is no usable default"
            return result.winner, f"{reason}, so the winner is used instead"
        return result.default, reason and f"{reason}, so the default is used instead"

    def _time_layer(self, layer: Layer, runner: ProblemRunner, result: ProblemResult) -> LayerTimes:
        assert layer.problem
        filed, reason = self._filed_solution(layer, runner, result)
        assert filed and result.winner
        if reason:
            self._notice(f"{layer.name}: {reason}")
        keys = list(dict.fromkeys([filed, result.winner]))
        runner.check(keys)
        launches = self._sequence.timing.hot
        turns = [(key, launches) for key in keys] * _rounds(2 * launches * (result.time_us or 1))
        times_us = runner.time_us(turns)
        for key in set(keys) & set(runner.failures):
            failure = f"{split_key(key)[1]} failed: {runner.failures[key].reason}"
            return LayerTimes(layer.name, layer.problem.id, reason=failure)
        filed_us = median(times_us[:: len(keys)])
        tuned_us = median(times_us[len(keys) - 1 :: len(keys)])
        return LayerTimes(
            layer.name, layer.problem.id, filed, filed_us, result.winner, tuned_us, reason
        )

    def _time_passes(
        self, layers: tuple[LayerTimes, ...], filed: list[Step], tuned: list[Step]
    ) -> SequenceTimes:
        timing = self._sequence.timing
        # Timing the same launches twice would pass noise off as a gain.
        differ = any(layer.solution != layer.tuned_solution for layer in layers)
        variants = [filed, tuned] if differ else [filed]
        for steps in variants:
            warm_up = [step for step, layer in zip(steps, layers, strict=True) if layer.problem_id]
            for _ in range(timing.cold):
                self._expect(passes=1)
                _run_all(warm_up)
                self._runtime.synchronize()

        time_us, method = self._time_steps_us, "launches"
        if self._sequence.use_graph:
            try:
                self._runtime.capture(partial(_run_all, filed)).destroy()
                time_us, method = self._time_graph_us, "graph"
            except Unsupported as refusal:
                self._notice(f"{refusal}, so UseGraphMode is ignored")
        pass_us = sum(layer.time_us or 0 for layer in layers)
        samples_us = [
            [time_us(steps * timing.hot) / timing.hot for steps in variants]
            for _ in range(_rounds(2 * timing.hot * pass_us))
        ]
        medians_us = [median(column) for column in zip(*samples_us, strict=True)]
        return SequenceTimes(layers, medians_us[0], medians_us[-1], method)

    def _expect(self, passes: int) -> None:
        floor_s = self._context.settings.launch_timeout_s
        self._context.watchdog.expect(None, floor_s + passes * self._allowance_s)

    def _time_steps_us(self, steps: Sequence[Step]) -> float:
        depth = self._runtime.queue_depth - 1
        announce = partial(self._expect, self._sequence.timing.hot)
        return sum(
            self._runtime.time_us([Burst(partial(_run_all, steps[at : at + depth]), announce)])[0]
            for at in range(0, len(steps), depth)
        )

    def _time_graph_us(self, steps: Sequence[Step]) -> float:
        # A new graph each time, since a graph is bound to the copies that it captured.
        graph = self._runtime.capture(partial(_run_all, steps))
        try:
            return self._time_steps_us([graph.launch])
        finally:
            graph.destroy()


def _rocblas_share(result: ProblemResult) -> float:
    """Returns a share of calls under which the same libraries take part as in the result's race."""
    keys = (key for part in result.parts for key in (part.default, part.winner) if key)
    by_rocblas = [kind_of(split_key(key)[0]).takes_rocblas_calls for key in keys]
    return sum(by_rocblas) / len(by_rocblas)


def _run_all(steps: Sequence[Step]) -> None:
    for step in steps:
        step()


def _rounds(round_us: float) -> int:
    return min(max(int(_BUDGET_US / round_us), 1), _MOST_ROUNDS)
