"""`-o s3://...`, against moto's S3 server on loopback."""

import errno
import fcntl
import json
import logging
import signal
import socket
import traceback
import uuid
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from moto.server import ThreadedMotoServer
from pyarrow import parquet

from sweep.core.errors import SweepError
from sweep.store import lock
from sweep.store.files import Files
from sweep.store.journal import read_journal
from tests.cluster.sweeps import SMI, K, N, arguments, buses
from tests.standin import fastest_index, rocm_environment
from tests.support.command import environment, finish, start_sweep, sweep, wait_for

PASSWORD = "hush/hush+1"


@pytest.fixture(scope="module")
def port():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    port = server.get_host_and_port()[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "tester")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        Files(s3_uri(port, "runs") + "&allow_bucket_creation=true").make_folder()
        yield port
    server.stop()


def s3_uri(port, path, password=PASSWORD):
    options = f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{port}"
    return f"s3://tester:{password}@{path}?{options}"


@pytest.fixture
def uri(port):
    return s3_uri(port, f"runs/{uuid.uuid4().hex}")


def table(files, name):
    with files.open(f"{name}.parquet") as source:
        return parquet.read_table(source).to_pylist()


@pytest.mark.slow
def test_a_killed_sweep_resumes_and_a_second_driver_is_refused(uri, tmp_path):
    """The embedded Ray also runs as under Slurm, which has granted the last of four GPUs."""
    gate = tmp_path / "gates/16"  # holds the smaller problem back, so that the run is half done
    gate.parent.mkdir()
    gate.touch()
    variables = rocm_environment(devices=4) | {
        "GATES": gate.parent,
        "ROCR_VISIBLE_DEVICES": 3,
        "PYTHONPATH": f"{SMI}:{environment()['PYTHONPATH']}",
    }
    command, place = ["run", *arguments(16, 48), "-o", uri], {"cwd": tmp_path, "env": variables}
    files = Files(uri)
    first = start_sweep(*command, **place)
    try:
        wait_for(lambda: any(gate.parent.glob("*.held")), "the second problem to begin")
        stored = wait_for(lambda: read_journal(files).timed(), "a stored winner")
        second = sweep(*command, **place, status=2)
    finally:
        driver = psutil.Process(first.pid)
        for process in [driver, *driver.children(recursive=True)]:  # as if its node were lost
            with suppress(psutil.NoSuchProcess):
                process.kill()
    killed = finish(first, -signal.SIGKILL)
    assert f"{files.location} is in use by another sweep (process {first.pid} " in second.stderr
    assert ".lock" in files.names()
    (results,) = stored.values()
    (finished_id,) = results
    rows_before = sum(
        each["problem_id"].to_pylist().count(finished_id) for each in read_journal(files).tables()
    )

    gate.unlink()
    resumed = sweep(*command, **place)

    assert f"resuming {files.location}, where 1 problem finished" in resumed.stderr
    winners = {row["m"]: row for row in table(files, "winners")}
    assert {m: row["solution_index"] for m, row in winners.items()} == {
        m: fastest_index(m, N, K) for m in (16, 48)
    }
    (device,) = json.loads(files.read("manifest.json"))["devices"].values()
    assert buses(device) == [3]
    raced = (row["problem_id"] for row in table(files, "results") if row["stage"] != "verify")
    assert Counter(raced)[finished_id] == rows_before
    assert ".lock" not in files.names()
    assert [path.name for path in tmp_path.iterdir()] == ["gates"]
    said = "".join(run.stdout + run.stderr for run in (killed, second, resumed))
    assert "hush" not in said + files.read("manifest.json").decode()


@pytest.fixture(scope="module", autouse=True)
def sweep_without_store(port):
    """Started ahead of its test, since the S3 client spends 12 s on retries."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        uri = s3_uri(deaf.getsockname()[1], "runs/a")
        with start_sweep("run", "--size", "8x8x8", "--device", "cpu", "-o", uri) as process:
            yield process
            process.kill()


def test_an_unreachable_store_is_named(sweep_without_store):
    said = finish(sweep_without_store, status=2).stderr
    assert "error: cannot create s3://runs/a/" in said
    assert "connect" in said
    assert "choose another -o" in said
    assert "hush" not in said


@pytest.mark.parametrize(
    ("path", "cause"), [("absent/a", "Bucket 'absent' not found"), ("runs//a", "Empty path")]
)
def test_a_bad_path_is_named(port, path, cause):
    with pytest.raises(SweepError, match=f"cannot create s3://{path}/: .*{cause}"):
        Files(s3_uri(port, path)).make_folder()


@pytest.mark.parametrize(
    "password", ["hush", "12/hush", "hush%2Fhush", "hush@hush", "hush?hush#hush", "hush:hush hush"]
)
def test_a_password_may_be_pasted_as_it_is_and_is_never_shown(port, password):
    files = Files(s3_uri(port, "runs/night@2", password))
    files.write("note", password.encode())
    assert files.location == "s3://runs/night@2"
    assert Files(s3_uri(port, "runs/night@2")).read("note") == password.encode()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda uri: uri.replace("s3", "s4", 1),
        lambda uri: uri + "&colour=red",
        lambda uri: uri.replace("runs/", "ru[ns/"),
        lambda uri: uri.replace("runs/", "runs/a b"),
        lambda uri: uri.replace("runs/", "runs/\N{SNOWMAN}%"),
    ],
)
def test_a_faulty_uri_is_refused_without_its_password(uri, spoil):
    with pytest.raises(SweepError, match=r"-o: s\d://ru.* cannot be used") as refusal:
        Files(spoil(uri))
    assert "hush" not in "".join(traceback.format_exception(refusal.value))


def test_a_failed_write_leaves_the_earlier_object(uri):
    files = Files(uri)
    files.write("winners.csv", b"whole")
    with pytest.raises(KeyboardInterrupt), files.writing("winners.csv") as stream:
        stream.write(b"ha")
        raise KeyboardInterrupt
    assert files.read("winners.csv") == b"whole"


def test_a_driver_whose_lease_was_taken_writes_no_more(uri):
    files = Files(uri)
    with lock.claim(files) as guard:
        guard()
        theirs = json.dumps({"token": "theirs", "holder": "process 7 on far"}).encode()

        def refusal(change):
            change()  # again and again, since a renewal that is under way may undo it
            try:
                guard()
            except SweepError as error:
                return str(error)

        taken = wait_for(lambda: refusal(lambda: files.write(".lock", theirs)), "a refusal")
        gone = wait_for(lambda: refusal(lambda: files.remove(".lock")), "a refusal")
        files.write(".lock", theirs)
    assert "in use by another sweep (process 7 on far)" in taken
    assert "run the same command to resume" in gone
    assert files.read(".lock") == theirs


def test_a_damaged_lease_is_replaced(uri):
    files = Files(uri)
    files.write(".lock", b"\xff not a lease")
    with lock.claim(files):
        assert "process" in json.loads(files.read(".lock"))["holder"]


def test_a_disk_without_locks_gets_a_lease(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with (
        lock.claim(Files(str(tmp_path))),
        pytest.raises(SweepError, match="in use by another"),
        lock.claim(Files(str(tmp_path))),
    ):
        pass
