"""This module types manifest.json. A key that version 0.1 did not always write is not required."""

from typing import Any, NotRequired, TypedDict

Fields = dict[str, Any]  # a dataclass by field name, in which an absent field has its default


class StoredWorker(TypedDict):
    """A StoredWorker records a worker that joined the run."""

    bus_id: str
    versions: dict[str, str]  # of its runtime
    set_aside: NotRequired[str]  # the reason


class StoredDevice(TypedDict):
    """A StoredDevice records a device model that the run measured on."""

    runtime: str
    name: str
    arch: str
    compute_units: int
    memory_bytes: int
    accelerator: str | None  # Ray's type
    builds: dict[str, str]  # by provider
    workers: dict[str, StoredWorker]  # by name


class StoredLayer(TypedDict):
    """A StoredLayer records one layer of a sequence."""

    name: str
    problem: str | None  # its id, or None for a flush
    algo_index: int | None


class StoredSequence(TypedDict):
    """A StoredSequence records all that is needed to time a sequence again."""

    layers: list[StoredLayer]
    timing: Fields
    use_graph: bool
    print_kernel_info: bool


class ManifestContent(TypedDict):
    """ManifestContent is the whole of manifest.json."""

    format_version: int
    gemm_sweep_version: str
    created_at: str
    inputs: list[str]
    from_runs: NotRequired[list[str]]
    provider_folder: NotRequired[str]  # where users' provider modules lay
    checkout: NotRequired[Fields]  # of the Tensile that built its forks
    settings: Fields  # of Settings, and the kind of `device`
    devices: dict[str, StoredDevice]  # by model
    sequences: NotRequired[dict[str, str]]  # names by id
    passes: NotRequired[dict[str, StoredSequence]]  # by the same ids
    spaces: NotRequired[dict[str, Fields]]  # of kernels, by id
    problems: dict[str, Fields]  # by id: the fields of Problem, and those of its Entry
