"""Reads the manual's pages, and runs their commands as they are printed."""

import shutil
import subprocess

from markdown_it import MarkdownIt

from tests.support.command import PATH_WITH_VENV, ROOT, environment

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def command_blocks(page):
    """Returns the first block of commands under each heading, by the heading's text."""
    blocks, tokens = {}, tokens_of(page)
    for at, token in enumerate(tokens):
        if token.type == "heading_open":
            heading = tokens[at + 1].content
        elif token.type == "code_block":
            blocks.setdefault(heading, token.content)
    return blocks


def script_of(page, heading=None, without=()):
    """Returns a block, by default the first, less its commands that begin with `without`."""
    blocks = command_blocks(ROOT / page)
    lines = (blocks[heading] if heading else next(iter(blocks.values()))).splitlines(True)
    return "".join(line for line in lines if not line.startswith(("pip ", ". .venv", *without)))


def follow(script, folder, env=None):
    """Runs commands in a folder that has the checkout's `configs`, and returns their output."""
    shutil.copytree(ROOT / "configs", folder / "configs", dirs_exist_ok=True)
    done = subprocess.run(
        ["bash", "-exc", script],
        cwd=folder,
        env=environment(PATH=PATH_WITH_VENV, **(env or {})),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0 and "Traceback" not in done.stdout, done.stdout
    return done.stdout
