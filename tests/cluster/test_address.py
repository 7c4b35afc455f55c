"""Finding the cluster, and a lasting place for a job's results. Nothing here starts Ray."""

import socket

import pytest
from sweep.app.actors.connection import cluster_ray

from sweep.app.lifecycle import output_location
from sweep.app.placement import cluster_address
from sweep.core.errors import InputError


@pytest.mark.parametrize(
    ("address", "remedy"),
    [
        ("127.0.0.1:{port}", "check that the head is running"),
        ("http://127.0.0.1:{port}", "use `ray job submit`"),
        ("127.0.0.1", "is not HOST:PORT"),
        ("127.0.0.1:ray", "is not HOST:PORT"),
    ],
)
def test_a_wrong_address_is_explained(address, remedy):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            pytest.raises(InputError, match=f"--address: .*{remedy}"),
            cluster_ray(address.format(port=deaf.getsockname()[1])),
        ):
            pass


def test_rays_address_counts_only_inside_a_job(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")
    assert cluster_address(None) is None
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert cluster_address(None) == "head:6379"
    assert cluster_address("other:6379") == "other:6379"


@pytest.mark.parametrize(
    ("output", "moved_to"),
    [
        ("runs/a", "runs/a"),
        ("../a", "a"),
        ("{job}/a", "a"),
        ("file://{job}/a", "a"),
        ("", "sweep-runs/llama-01234567"),
        ("/data/a", None),
        ("~/a", None),
        ("s3://bucket/a", None),
    ],
)
def test_results_never_stay_in_a_jobs_working_directory(tmp_path, monkeypatch, output, moved_to):
    job = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1"
    job.mkdir(parents=True)
    monkeypatch.chdir(job)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("sweep.app.lifecycle.fingerprint", lambda _: "0123456789")
    output, notices = output.format(job=job), []
    location = output_location(output, {"inputs": ["llama.yaml"]}, notices.append)
    assert location == (str(tmp_path / "gemm-sweep" / moved_to) if moved_to else output)
    assert [location in notice for notice in notices] == [True] * bool(moved_to)
