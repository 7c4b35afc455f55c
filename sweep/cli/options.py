"""The options that several commands share."""

from typing import Annotated, Any

import typer

INCOMPLETE, BAD_INPUT, INTERRUPTED = 1, 2, 130


def option(name: str, metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(*name.split(), metavar=metavar, help=text, rich_help_panel=panel)


READS, WHAT, WHERE, HOW = "What it reads", "What it tries", "Where it runs", "How it measures"
Many = list[str] | None
Inputs = Annotated[
    Many,
    typer.Argument(
        metavar="INPUT...",
        help="Bench scripts, library logs, TunableOp or aiter files, tables of M, N and K, and "
        "Tensile, GEKO, gtest, sequence or gemm-sweep YAML, or an earlier run. "
        "- is standard input.",
    ),
]
Sizes = Annotated[
    Many,
    option(
        "--size",
        "MxNxK[xBATCH]",
        "A problem to add, or a size for a config that has none. Repeatable.",
        READS,
    ),
]
Dtype = Annotated[str | None, option("--dtype", "TYPE", "Where an input names no type.", READS)]
Trans = Annotated[
    str | None, option("--trans", "NN|NT|TN|TT", "Where an input names no transposes.", READS)
]
Batch = Annotated[int | None, option("--batch", "N", "Where an input names no batch.", READS)]
Order = Annotated[
    str | None,
    option(
        "--order",
        "row|column",
        "For a bare table of M, N and K: row as in aiter or a linear layer, column as in BLAS.",
        READS,
    ),
]
Only = Annotated[
    Many,
    option(
        "--only",
        "KEY=VALUE",
        "Keep only dtype=bf16, trans=TN, m=1..256 (or n, k, batch), size=MxNxK, size=..512, or "
        "a list or test with name=GLOB. Repeatable.",
        READS,
    ),
]
Providers = Annotated[
    Many,
    option(
        "--provider",
        "NAME",
        "hipblaslt, rocblas, hipsparselt, kernel, cublaslt, cusparselt, numpy, or your own as "
        "module:Class. Repeatable.",
    ),
]
Output = Annotated[
    str | None,
    option(
        "-o --output",
        "DIR_OR_URI",
        "The run folder; by default one under sweep-runs/. The same command resumes it.",
    ),
]
SearchOption = Annotated[
    str | None,
    option(
        "--search",
        "STRATEGY",
        "exhaustive, random, genetic or model. By default the file's, or else auto: "
        "exhaustive for a small space, else model until more trials would not pay.",
        WHAT,
    ),
]
MaxTrials = Annotated[
    int | None, option("--max-trials", "N", "Distinct solutions to try per problem.", WHAT)
]
Seed = Annotated[int, option("--seed", "N", "For the data, searches and order of trials.", WHAT)]
