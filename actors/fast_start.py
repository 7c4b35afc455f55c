"""Starts an embedded Ray without the processes that only a cluster needs, and without their waits.

Ray has no options for this. Even with the dashboard off, it starts and awaits two of its parts.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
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
def patched() -> Iterator[None]:
    """Applies to a `ray.init` inside the block."""
    from ray import _raylet
    from ray._private import services, utils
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
        replaced(Node, "start_api_server", _skip),
        replaced(Node, "start_monitor", _skip),  # of the autoscaler
        replaced(Node, "start_log_monitor", _skip),
        replaced(utils, "get_dashboard_dependency_error", ImportError),  # it imports them all
        replaced(services, "start_ray_process", start_without_agent),
        replaced(Node, "start_ray_processes", start_and_await_raylet),
    ):
        yield
