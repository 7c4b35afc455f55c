"""Runs a test's body in a child process, since hip-python binds its libraries once per process."""

import multiprocessing
import os
import traceback
from functools import cache, wraps
from importlib import import_module

import pytest

from sweep.runtimes import runtime_class
from tests.standin.build import rocm_environment

_children = {}  # the latest only, by its environment


@cache
def hip_runtime():
    """For the body of a test that is `on_standin`."""
    return runtime_class("hip")()


def on_standin(**options):
    """Decorates a test. Those in a row with equal options share a process, until one fails."""

    def decorate(test):
        @wraps(test)
        def in_child(**arguments):
            process, connection = _child(tuple(rocm_environment(**options).items()))
            failure = "the test was interrupted"
            try:
                connection.send((test.__module__, test.__name__, arguments))
                failure = connection.recv()
            finally:
                if failure:
                    process.kill()
                    _children.clear()
            if failure:
                pytest.fail(failure, pytrace=False)

        return in_child

    return decorate


def _child(environment):
    if environment not in _children:
        for process, _ in _children.values():
            process.kill()
        _children.clear()
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, environment), daemon=True)
        process.start()
        theirs.close()
        _children[environment] = process, ours
    return _children[environment]


def _serve(connection, environment):
    for prefix in "ROCR", "HIP", "CUDA":
        os.environ.pop(f"{prefix}_VISIBLE_DEVICES", None)
    os.environ.update(environment)
    while True:
        module, name, arguments = connection.recv()
        try:
            getattr(import_module(module), name).__wrapped__(**arguments)
        except BaseException as error:  # pytest's own failures are no Exception
            report = traceback.TracebackException.from_exception(error, capture_locals=True)
            connection.send("".join(report.format()))
        else:
            connection.send("")
