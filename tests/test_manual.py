"""The manual's links lead somewhere, and its commands have only flags that exist."""

import re
import shlex

import pytest
import typer

from sweep.cli import app
from tests.support.manual import PAGES, tokens_of

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    tokens = tokens_of(page)
    titles = [tokens[at + 1].content for at, t in enumerate(tokens) if t.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def inline(page):
    return [child for token in tokens_of(page) for child in token.children or ()]


@each_page
def test_every_link_has_one_target(page):
    links = [each.attrs.get("href") or each.attrs.get("src") for each in inline(page)]
    for link in (each for each in links if each and "://" not in each):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        assert target.exists(), link
        assert not anchor or anchors(target).count(anchor) == 1, link


def test_every_command_and_flag_exists():
    commands, seen = typer.main.get_command(app).commands, set()
    for page in PAGES:
        for code in (t for t in tokens_of(page) + inline(page) if t.type.startswith("code_")):
            for name, rest in re.findall(r"(?<![\w-])sweep (\w+)([^#|;\n]*)", code.content):
                flags = {flag for each in commands[name].params for flag in each.opts}
                words = shlex.split(rest.partition(" -- ")[0].rstrip("\\"))
                assert {w for w in words if re.match("--?[a-z]", w)} <= flags, (page, name, rest)
                seen.add(name)
    assert seen == set(commands)
