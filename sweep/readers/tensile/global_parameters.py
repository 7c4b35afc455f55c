"""This module reads Tensile's GlobalParameters. A few matter here, and the others get a note."""

from collections import defaultdict
from dataclasses import replace

from sweep.core.errors import InputError, suggest
from sweep.core.fields import LARGEST_STRIDE
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.values import LARGEST_EXTENT
from sweep.core.workload import Timing, Workload
from sweep.readers.text.yaml_nodes import Node

# A workspace is allocated whole, and configs write a huge one to mean "no limit".
_MOST_WORKSPACE_BYTES = 1024 * MIB
_SCALAR_OF_CODE = {0: 0.0, 1: 1.0, 2: 2.0, 17: -1.0}
_USUAL_CODE, _USUAL_ACTIVATION_ARGUMENT = 2, 2.0

_READ = """
    NumWarmups EnqueuesPerSync SyncsPerBenchmark NumBenchmarks MinFlopsPerSync MaxEnqueuesPerSync
    RotatingBufferSize FlushMemorySize MaxWorkspaceSize DataInitTypeAlpha DataInitTypeBeta
    NumElementsToValidate CSVExportWinner CSVMergeSameProblemID DataInitValueActivationArgs
"""
_WITHOUT_EFFECT = {
    "the device's own clock times each race": """
        KernelTime PreciseKernelTime SleepPercent SkipSlowSolutionRatio RotatingMode FlushCount
        PinClocks HardwareMonitor PerformanceMetric GranularityThreshold UseEffLike
    """,
    "operands are random, drawn from --seed, and C is apart from D": """
        DataInitSeed DataInitTypeAB DataInitTypeA DataInitTypeB DataInitTypeC DataInitTypeD
        DataInitTypeE DataInitTypeBias DataInitTypeScaleA DataInitTypeScaleB DataInitTypeScaleC
        DataInitTypeScaleD DataInitTypeScaleAlphaVec DataInitTypeMXSA DataInitTypeMXSB MXScaleFormat
        PruneSparseMode CEqualD BufferOffsetA BufferOffsetB
        BufferOffsetC BufferOffsetD
    """,
    "a winner's whole output, and the memory around it, is checked": """
        BoundsCheck NumElementsToValidateWinner ValidationMaxToPrint ValidationPrintValids
        PristineOnGPU ExitOnFails
    """,
    "--device, --arch and --workers choose the GPUs": "Device Platform Architecture",
    "they steer Tensile's own build, files or log": """
        AMDGPUArchPath AsanBuild AsmDebug AssemblerPath BenchmarkDataPath BenchmarkProblemsPath
        BuildIdKind CCompiler CMakeBuildType CMakeCFlags CMakeCXXFlags CacheAsmCaps
        ClangOffloadBundlerPath ClientArgs ClientBuildPath ClientExecutionLockPath ClientLogLevel
        CmakeCCompiler CmakeCxxCompiler CodeFromFiles CodeObjectVersion ConvolutionVsContraction
        CpuThreads CustomKernelDirectory CxxCompiler DebugKernel DebugSkipAtomic DebugSkipNonAtomic
        DeviceLDS DictLibraryLogic DumpTensors EmbedLibrary EnableAsserts EnableDebugA EnableDebugB
        EnableDebugC EnableHalf EnableMarker ExitAfterKernelGen ExpandRanges ExpectedValueC
        ExperimentalLogicDir ExtractKernelPath ForceCExpectedValue ForceGenerateKernel
        ForceRedoBenchmarkProblems ForceRedoLibraryClient ForceRedoLibraryLogic
        GenerateManifestAndExit GenerateSourcesAndExit IgnoreAsmCapCache KeepBuildTmp
        LazyLibraryLoading LibraryClientPath LibraryFormat LibraryLogicPath LibraryPrintDebug
        LibraryUpdateComment LibraryUpdateFile LogicFormat MaxDepthU MaxFileName MaxLDS MergeFiles
        MinKForGSU MinimumRequiredVersion NewClient NumMergedFiles PackageLibrary
        PerfModelL2ReadBwMul PerfModelL2ReadHits PerfModelL2WriteHits PerfModelReadEfficiency
        PrintCodeCommands PrintConvolutionUsage PrintIndexAssignments PrintLevel
        PrintSolutionRejectionReason PrintTensorA PrintTensorAmaxD PrintTensorB PrintTensorBias
        PrintTensorC PrintTensorD PrintTensorRef PrintTiming PrintWinnersOnly Profiler
        ROCmAgentEnumeratorPath ROCmPath ROCmSMIPath RuntimeLanguage SaveTemps
        SeparateArchitectures ShortNames ShowProgressBar SolutionSelectionAlg SortProblems SplitGSU
        UnrollLoopEfficiencyEnable UseUserArgs ValidateLibrary VerifyManifest WavefrontWidth
        WorkingPath
    """,
}
_WHY_UNUSED = {key: why for why, keys in _WITHOUT_EFFECT.items() for key in keys.split()}
_KEYS = (*_READ.split(), *_WHY_UNUSED)


class Globals:
    """Globals holds the alpha, beta and timing that a config's GlobalParameters set.

    Creating it also adds their notes and file settings to the workload.
    """

    def __init__(self, node: Node | None, workload: Workload) -> None:
        nodes = node.loose_fields() if node else {}
        self._nodes = {key: each for key, each in nodes.items() if not each.is_empty}
        self._workload = workload
        self._note_unused_keys()
        self.alpha, self.beta = self._scalar("Alpha"), self._scalar("Beta")
        self._burst = self._number("EnqueuesPerSync", 1)
        self._least_burst_flops = self._number("MinFlopsPerSync", 0, most=LARGEST_STRIDE)
        self._longest_burst = self._number("MaxEnqueuesPerSync", -1, least=-1)
        self._bursts = self._number("SyncsPerBenchmark", 1) * self._number("NumBenchmarks", 1)
        if not self._bursts and node:
            workload.notes.add(
                node.place, "this asks only to validate, but solutions are timed too"
            )
        self._timing = Timing(
            cold=self._number("NumWarmups", 0),
            rotating_bytes=max(
                self._number("RotatingBufferSize", 0) * MIB,
                self._number("FlushMemorySize", 0, most=LARGEST_STRIDE),
            ),
            workspace_bytes=self._workspace_bytes(),
        )
        self._read_file_settings()

    def timing(self, problem: Problem, flush: bool) -> Timing:
        burst = max(self._burst, -(-self._least_burst_flops // problem.flops))
        if self._longest_burst > 0:
            burst = min(burst, self._longest_burst)
        hot = min(max(burst * self._bursts, 1), LARGEST_EXTENT)
        return replace(self._timing, hot=hot, flush=flush)

    def clamp_bounds(self) -> dict[str, float]:
        if not (node := self._nodes.get("DataInitValueActivationArgs")):
            return dict.fromkeys(("clamp_low", "clamp_high"), _USUAL_ACTIVATION_ARGUMENT)
        bounds = [item.value().number() for item in node.items()]
        if len(bounds) != 2 or bounds[0] > bounds[1]:
            raise InputError(node.place, f"{node.name} is {bounds}; for clamp, write [low, high]")
        return {"clamp_low": bounds[0], "clamp_high": bounds[1]}

    def _number(self, key: str, default: int, least: int = 0, most: int = LARGEST_EXTENT) -> int:
        return self._nodes[key].value().integer(least, most) if key in self._nodes else default

    def _switch(self, key: str) -> bool:
        return key in self._nodes and self._nodes[key].value().boolean()

    def _note(self, key: str, reason: str) -> None:
        self._workload.notes.add(self._nodes[key].place, reason)

    def _note_unused_keys(self) -> None:
        unused = defaultdict(list)
        for key in self._nodes:
            if key in _WHY_UNUSED:
                unused[_WHY_UNUSED[key]].append(key)
            elif key not in _KEYS:
                self._note(
                    key, f"{key!r} is not a global parameter, and is ignored; {suggest(key, _KEYS)}"
                )
        for why, keys in unused.items():
            self._note(keys[0], f"no effect here: {', '.join(keys)} ({why})")

    def _scalar(self, name: str) -> float:
        key = f"DataInitType{name}"
        if (code := self._number(key, _USUAL_CODE)) not in _SCALAR_OF_CODE:
            self._note(
                key, f"{key} {code} is no fixed number, so {name.lower()} is 2, as by default"
            )
        return _SCALAR_OF_CODE.get(code, _SCALAR_OF_CODE[_USUAL_CODE])

    def _workspace_bytes(self) -> int:
        asked = self._number("MaxWorkspaceSize", Timing.workspace_bytes, most=LARGEST_STRIDE)
        if asked > _MOST_WORKSPACE_BYTES:
            self._note(
                "MaxWorkspaceSize", "MaxWorkspaceSize is cut to 1 GiB; --workspace-mib gives more"
            )
        return min(asked, _MOST_WORKSPACE_BYTES)

    def _read_file_settings(self) -> None:
        file_settings, key = self._workload.file_settings, "NumElementsToValidate"
        if key in self._nodes:
            if (elements := self._number(key, 0, least=-1)) == -1:
                file_settings.validate = "all"
            else:
                self._note(
                    key,
                    f"{key} is {elements}, but winners are still checked in full; "
                    "--validate off skips that",
                )
        file_settings.winner_columns |= self._switch("CSVExportWinner")
        merges = self._switch("CSVMergeSameProblemID")
        file_settings.tensile_csv |= file_settings.winner_columns or merges
