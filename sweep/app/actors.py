"""This module exposes the top-level `actors/` under a name that no user's `actors.py` can hide.

Import `sweep.app.actors.session`. Ray's workers then find the actor classes under this name too.
"""

from pathlib import Path

__path__ = [str(Path(__file__).parents[2] / "actors")]
