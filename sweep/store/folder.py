"""This module opens a run folder for writing: a new one, or one that holds the same sweep."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from sweep.core.errors import SweepError
from sweep.core.trials import ResumeState
from sweep.store import journal, lock, manifest
from sweep.store.denial import allowed_trials, outcomes_after_denial
from sweep.store.files import Files
from sweep.store.journal import Contents, JournalWriter, read_journal
from sweep.store.lock import Guard, claim
from sweep.store.manifest import Manifest
from sweep.store.manifest_types import ManifestContent
from sweep.store.merge import DERIVED

DEBUG_LOG, COMPILING = "debug.log", "compiling.json"
OWN_FILES = frozenset({manifest.NAME, lock.NAME, DEBUG_LOG, COMPILING, *DERIVED})


def holds_run(folder: Path) -> bool:
    return (folder / manifest.NAME).is_file() and (folder / journal.FOLDER).is_dir()


class Folder(NamedTuple):
    """A Folder is a run folder that this process has locked for writing."""

    files: Files
    manifest: Manifest
    contents: Contents
    guard: Guard

    def resume_states(self) -> dict[str, ResumeState]:
        """Returns what earlier commands stored, by device model."""
        timed, histories = self.contents.timed(), self.contents.histories()
        if deny := self.manifest.settings.deny:
            for batches in (each for own in histories.values() for each in own.values()):
                batches[:] = filter(len, (allowed_trials(batch, deny) for batch in batches))
        return {
            model: ResumeState(timed.get(model, {}), histories.get(model, {}))
            for model in timed.keys() | histories.keys()
        }


@contextmanager
def open_folder(location: str, described: ManifestContent) -> Iterator[Folder]:
    files = Files(location)
    files.make_folder()
    names = files.names()
    if manifest.NAME not in names and (ours := set(names) & {journal.FOLDER, *DERIVED}):
        raise SweepError(
            f"{files.location} has {min(ours)} but no {manifest.NAME}, so it is not ours to "
            "overwrite; choose another -o"
        )
    with claim(files) as guard:
        adopted = Manifest(files, described)
        contents = read_journal(files)
        # Before the manifest, so that a stop in between leaves no denied solution as a winner.
        if adopted.newly_denied:
            with closing(JournalWriter(contents, guard)) as writer:
                for model, id, outcome in list(
                    outcomes_after_denial(contents, adopted.newly_denied)
                ):
                    writer.append(model, id, None, outcome)
        if not adopted.is_saved:
            adopted.save()
        files.make_folder(journal.FOLDER)
        yield Folder(files, adopted, contents, guard)
