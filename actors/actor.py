"""This module defines the Ray actor that holds one GPU."""

import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import psutil
import ray

from sweep.messages import Broken, Ready, Reply, Setup, Task
from sweep.worker.pinning import device_for_ray_id, visibility
from sweep.worker.supervisor import Supervisor

from .ray_internals import sees_amd_gpus

_START_ATTEMPTS = 2
PINGS = "pings"  # a concurrency group


class WorkerInfo(NamedTuple):
    """A WorkerInfo says where an actor runs, and whether its measuring process started."""

    host: str
    node_id: str
    device: str | None  # as written in the visibility variables; None on the CPU
    state: Ready | Broken


def _assigned_device() -> str | None:
    if not (ids := ray.get_gpu_ids()):
        return None
    node_environment: Mapping[str, str] = {}
    with suppress(psutil.Error):
        node_environment = psutil.Process(os.getppid()).environ()
    return device_for_ray_id(str(ids[0]), os.environ, node_environment, sees_amd_gpus())


class GpuActor:
    """A GpuActor holds one GPU, and measures through a child process that it can replace."""

    def start(self, setup: Setup, environment: Mapping[str, str]) -> WorkerInfo:
        device = _assigned_device()
        setup = replace(setup, user_code=setup.user_code.on_this_node())
        pinning = visibility(device) if device else {}
        self._supervisor = Supervisor(setup, {**environment, **pinning})
        for _ in range(_START_ATTEMPTS):
            state = self._supervisor.ready()
            if isinstance(state, Ready) or state.users_mistake:
                break
        node_id = ray.get_runtime_context().get_node_id()
        return WorkerInfo(socket.gethostname(), node_id, device, state)

    @ray.method(concurrency_group=PINGS)
    def ping(self) -> None:
        """Answers on a thread of its own, so that silence means a stopped process or node."""

    def perform(self, task: Task, worker: str) -> Reply:
        return self._supervisor.perform(task, worker)
