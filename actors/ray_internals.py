"""This module holds every use of Ray's private names. Check it before allowing a newer Ray."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

# A raylet often asks for its object store a moment too soon, and would then sleep for a second.
ENVIRONMENT = {
    "RAY_raylet_client_connect_timeout_milliseconds": "10",
    "RAY_raylet_client_num_connect_attempts": "1000",
}
_AGENT_OPTION = "--dashboard_agent_command="
# A raylet needs an agent that stays alive. This one reads the raylet's pipe, and so ends with it.
_IDLE_AGENT = f"{_AGENT_OPTION}/bin/sh -c cat"
_AGENT_PORTS = (
    "METRICS_AGENT_PORT_NAME",
    "METRICS_EXPORT_PORT_NAME",
    "DASHBOARD_AGENT_LISTEN_PORT_NAME",
)
_NOT_IN_USE = -1
_POLL_S, _LONGEST_WAIT_S = 0.01, 5


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Sets an attribute for the length of the block."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def _skip(*_: object, **__: object) -> None:
    pass


@contextmanager
def lean_start() -> Iterator[None]:
    """Has `ray.init` listen on loopback alone, and skip the processes that only a cluster needs.

    Ray has no options for this. Even with the dashboard off, it starts and awaits two of its parts.
    """
    from ray import _raylet
    from ray._private import ray_constants, services, utils
    from ray._private.node import Node

    start_process: Any = services.start_ray_process
    start_node_processes: Any = Node.start_ray_processes

    def start_without_agent(command: list[str], *arguments: Any, **options: Any) -> Any:
        command = [_IDLE_AGENT if word.startswith(_AGENT_OPTION) else word for word in command]
        return start_process(command, *arguments, **options)

    def start_and_await_raylet(node: Any) -> None:
        raylet: Any = _raylet
        for name in _AGENT_PORTS:  # or the raylet waits for the agent to write them
            port_name = getattr(raylet, name)
            raylet.persist_port(node._session_dir, node._node_id, port_name, _NOT_IN_USE)
        start_node_processes(node)
        # Ray itself would look only once a second.
        until_s = time.monotonic() + _LONGEST_WAIT_S
        while not node.get_gcs_client().get_all_node_info() and time.monotonic() < until_s:
            time.sleep(_POLL_S)

    with (
        # It is read at import, which the caller's program may have done before.
        replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),
        replaced(Node, "start_api_server", _skip),
        replaced(Node, "start_monitor", _skip),  # of the autoscaler
        replaced(Node, "start_log_monitor", _skip),
        replaced(utils, "get_dashboard_dependency_error", ImportError),  # it imports them all
        replaced(services, "start_ray_process", start_without_agent),
        replaced(Node, "start_ray_processes", start_and_await_raylet),
    ):
        yield


@contextmanager
def fresh_token() -> Iterator[None]:
    """Has Ray forget its cached token, since this process may use other clusters too."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    AuthenticationTokenLoader.instance().reset_cache()
    try:
        yield
    finally:
        AuthenticationTokenLoader.instance().reset_cache()


def silenced_nodes() -> AbstractContextManager[None]:
    """Keeps the nodes' warnings out of our results. Ray prints them even without log_to_driver."""
    from ray._private import worker

    return replaced(worker, "_worker_logs_enabled", False)


def end_abruptly() -> None:
    """Has the shutdown kill an embedded Ray, which saves over a second and loses nothing."""
    from ray._private import worker

    node: Any = worker._global_node
    kill_all = node.kill_all_processes
    node.kill_all_processes = lambda **_: kill_all(check_alive=False, allow_graceful=False)


def embedded_processes() -> dict[str, subprocess.Popen[bytes]]:
    """Returns the processes of the embedded Ray, by Ray's name for each."""
    from ray._private import worker

    node: Any = worker._global_node
    return {name: infos[0].process for name, infos in node.all_processes.items()}


def autoscaler_node_types() -> set[str]:
    """Returns the types of the active nodes, as the autoscaler's monitor last reported them."""
    from ray.experimental.internal_kv import _internal_kv_get

    status = json.loads(_internal_kv_get(b"__autoscaling_status") or "{}")
    return set(status.get("autoscaler_report", {}).get("active_nodes") or ())


def sees_amd_gpus() -> bool:
    """Returns whether Ray found the GPUs through amdsmi, and so numbers them as HIP does."""
    from ray._private import accelerators

    manager: object = accelerators.get_accelerator_manager_for_resource("GPU")
    return manager is accelerators.AMDGPUAcceleratorManager
