"""This module prepares a run for --tensile and --library."""

from contextlib import suppress
from dataclasses import replace

from sweep.compiler.cache import cache_folder
from sweep.core.errors import InputError, SweepError, suggest
from sweep.core.ids import digest
from sweep.core.kernel_spaces import Forks
from sweep.core.options import Settings
from sweep.core.workload import Workload
from sweep.providers.tensile_forks import unknown_parameters
from sweep.store.files import Files
from sweep.tensile.build_store import BuildStore
from sweep.tensile.checkout import LITE, Checkout
from sweep.tensile.library import open_library

_CACHE_LAYOUT = "tensile-1"  # a new layout of the files takes a new folder
WITHOUT_CHECKOUT = (
    "the config's forks shape gemm-sweep's own HIP kernel, which no library can merge; for "
    "Tensile's assembly kernels and library logic, add --tensile CHECKOUT"
)


def review_spaces(workload: Workload, checkout: Checkout) -> None:
    """Notes the parameters that the checkout lacks. Raises InputError if it can build nothing."""
    generator = checkout.generator
    workload.generator = generator.title
    if not workload.spaces:
        raise InputError(
            "--tensile",
            "there are no forks to build; add a Tensile or GEKO config, or a logic file",
        )
    for listed in workload.spaces:
        if not isinstance(forks := listed.space, Forks):
            needed = LITE.title
            if checkout.is_before_mi350 and forks.stream_k is not False:
                why = "this revision's Stream-K is not complete, so GlobalSplitU splits K instead"
                workload.notes.add(listed.place, why)
        else:
            needed = listed.generator or generator.title
            for name in unknown_parameters(forks, checkout):
                split = [each for each in (f"{name}A", f"{name}B") if each in checkout.parameters]
                remedy = (
                    f"it has {' and '.join(split)}" if split else suggest(name, checkout.parameters)
                )
                workload.notes.add(
                    listed.place,
                    f"{generator.title} {checkout.version} has no parameter {name}, so that is "
                    f"left out; {remedy}",
                )
        if needed != generator.title:
            raise InputError(
                listed.place,
                f"this needs {needed}, and {checkout.package} is {generator.title}; "
                "give --tensile that generator's checkout",
            )


def with_identities(settings: Settings, checkout: Checkout | None) -> Settings:
    """Adds the digests by which a resume knows the checkout and the library again."""
    if checkout:
        settings = replace(settings, tensile=checkout.package, tensile_digest=checkout.digest)
    if not settings.library:
        return settings
    library = open_library(settings.library)
    if checkout and checkout.generator is not library.generator:
        raise InputError(
            "--library",
            f"{settings.library} is for {library.generator.library_title}, and --tensile builds "
            f"for {checkout.generator.library_title}; run them apart",
        )
    return replace(settings, library=str(library.root), library_digest=library.digest)


def open_builds(run: Files, checkout: Checkout, workload: Workload) -> BuildStore:
    cache = None
    with suppress(SweepError):
        if folder := cache_folder():
            cache = Files(str(folder / _CACHE_LAYOUT / checkout.digest))
    return BuildStore(run, cache, digest(sorted({each.space.id for each in workload.spaces})))
