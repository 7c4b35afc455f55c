"""The actor that holds one GPU. It measures through a child process, which it can replace."""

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

_START_ATTEMPTS = 2


class WorkerInfo(NamedTuple):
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
    return device_for_ray_id(str(ids[0]), os.environ, node_environment)


class GpuActor:
    def start(self, setup: Setup, environment: Mapping[str, str]) -> WorkerInfo:
        device = _assigned_device()
        setup = replace(setup, user_code=setup.user_code.on_this_node())
        self._supervisor = Supervisor(
            setup, {**environment, **(visibility(device) if device else {})}
        )
        for _ in range(_START_ATTEMPTS):
            state = self._supervisor.ready()
            if isinstance(state, Ready) or state.users_mistake:
                break
        return WorkerInfo(
            socket.gethostname(), ray.get_runtime_context().get_node_id(), device, state
        )

    def perform(self, task: Task, worker: str) -> Reply:
        return self._supervisor.perform(task, worker)
