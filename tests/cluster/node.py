"""Takes the options of `ray start --address`, and adds a node as the local autoscaler does.

That command serves only clusters that listen on an outward address, and ours keep to loopback.
"""

import fcntl
import json
import os
import signal
import sys
from pathlib import Path

from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.scripts.scripts import start

if __name__ == "__main__":
    given = start.make_context("ray start", sys.argv[1:]).params
    parameters = RayParams(
        gcs_address=given["address"],
        num_cpus=0,  # or Ray starts an idle worker for each
        num_gpus=given["num_gpus"],
        resources=json.loads(given["resources"]),
        object_store_memory=given["object_store_memory"],
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
    )
    with Path(os.environ["RAY_TMPDIR"], "starting").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # nodes that start together choose the same socket
        Node(parameters, head=False, shutdown_at_exit=given["block"], spawn_reaper=False)
    if given["block"]:
        signal.pause()
