"""Telling formats apart, and files as people save them."""

import gzip
import json

import pytest
import yaml

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.workload import Timing
from sweep.readers import read_files
from tests.support.command import ROOT, shared

YAML_EXAMPLES = ["quickstart.yaml", "sequence.yaml", "tensile.yaml", "geko.yaml"]
SAVED_AS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "indented": lambda text: "  " + text.replace("\n", "\n  "),
    "latin-1 comment": lambda text: f"# größe\n{text}".encode("latin-1"),
    "command in a comment": lambda text: f"# from hipblaslt-bench -m 1 -n 2 -k 3\n{text}",
}


@pytest.mark.parametrize("change", SAVED_AS)
@pytest.mark.parametrize("name", ["bench.sh", *YAML_EXAMPLES])
def test_a_file_as_saved_reads_like_the_clean_one(read, name, change):
    text = (ROOT / "configs" / name).read_text()
    clean, saved = read(text), read(SAVED_AS[change](text))
    assert (saved.entries, saved.sequences) == (clean.entries, clean.sequences)
    assert saved.skipped.lines() == saved.notes.lines() == []


@pytest.mark.parametrize("name", ["bench.sh", "table.csv", "profile.yaml", *YAML_EXAMPLES])
def test_a_last_line_with_no_line_end_is_read_and_noted(read, name):
    text = (ROOT / "configs" / name).read_text()
    clean, saved = read(text), read(text.rstrip())
    assert saved.entries == clean.entries
    [note] = set(saved.notes.lines()) - set(clean.notes.lines())
    assert note.startswith(f"in:{len(text.splitlines())}: the file may be cut off")


@pytest.mark.parametrize("name", YAML_EXAMPLES)
def test_json_is_yaml(read, name):
    text = (ROOT / "configs" / name).read_text()
    assert read(json.dumps(yaml.safe_load(text))).entries == read(text).entries


def test_an_identifying_key_need_not_come_first_in_json(problems):
    assert problems('{"dtype": "f16", "sizes": "1x2x3"}') == [Problem.create(1, 2, 3, "f16")]


@pytest.mark.parametrize(
    ("content", "start", "remedy"),
    [
        ("", "in: is empty", "give a file that lists GEMMs"),
        ("---\n\n", "in: is empty", "give a file"),
        ("--- !!null\nm: 1", "in: is empty", "give a file"),
        ("# problems:\n#  - m: 1\n", "in: holds only comments", "give a file"),
        ("token,topk\n1,2\n", "in: is not in a known format", "`problems:` or `sizes:`"),
        ("sizes: 1x2x3\n".encode("utf-16"), "in: is encoded as UTF-16", "save it as UTF-8"),
        ("M,N,K\n1,2,3\n".encode("utf-16-le"), "in: is encoded as UTF-16", "iconv"),
        ("\ufeffM,N,K\n1,2,3\n".encode("utf-16-be"), "in: is encoded as UTF-16", "iconv"),
        (gzip.compress(b"sizes: 1x2x3\n" * 9, mtime=0), "in: is not in a known", "compressed"),
        ("m: 1\n\tn: 2\n", r"in:2: '\tn: 2' is not valid YAML", "spaces, not tabs"),
        ("m: [1, 2\nn: 2\nk: 3\n", "in:1: 'm: [1, 2' is not valid YAML", "brackets"),
        ("m: 1\nn 2\nk: 3\n", "in:2: 'n 2' is not valid YAML", "colons"),
        ("m: 1\nn: '2\nk: 3\n", 'in:2: "n: \'2" is not valid YAML', "quotes"),
        ("m: 1\nn: *two\n", "in:2: 'n: *two' is not valid YAML", "undefined alias 'two'"),
        ("m: 1\nn: 2\x00\n", r"in:2: holds the control character '\x00'", "remove it"),
        ("m: 1\n---\nm: 2\n", "in:3: a second YAML document", "a file of its own"),
        ("m: 1\nM: 2\n", "in:2: m is given twice", "remove one"),
        ("m: &a [*a]\nn: 1\nk: 1\n", "in:1: m is a list", "write a value or a list of values"),
        pytest.param("m:\n" + "- " * 2000 + "1", "in: is nested too deeply", "check", id="deep"),
    ],
)
def test_an_unreadable_file_is_refused_with_its_cause(refusal, content, start, remedy):
    message = refusal(content)
    assert message.startswith(start)
    assert remedy in message


def test_a_folder_and_a_missing_file_are_named(tmp_path):
    with pytest.raises(InputError) as folder:
        read_files([tmp_path])
    assert str(folder.value) == f"{tmp_path}: is a folder; name its files, as in {tmp_path}/*"
    with pytest.raises(InputError, match=r"absent: cannot be read \(No such file.*check the path"):
        read_files([tmp_path / "absent"])


def test_a_mapping_may_merge_itself(problems):
    assert problems("problems:\n- &a {<<: *a, sizes: 1x2x3}") == [Problem.create(1, 2, 3)]


def test_merges_that_double_at_each_level_are_read(read):
    levels = "".join(f"- &a{i + 1} {{<<: [*a{i}, *a{i}]}}\n" for i in range(60))
    workload = read("problems:\n- &a0 {sizes: 1x2x3}\n" + levels)
    assert workload.entries[Problem.create(1, 2, 3)].calls == 61


def test_own_keys_outrank_merged_ones_and_earlier_merges_later_ones(problems):
    text = "m: 1\n<<: [{m: 9, n: 2, <<: {k: 3}}, {n: 9, k: 9}]"
    assert problems(text) == [Problem.create(1, 2, 3)]


def test_files_of_different_formats_add_up_whatever_their_names(tmp_path):
    (tmp_path / "a.yaml").write_text("hipblaslt-bench -m 1 -n 2 -k 3 -i 50\n")
    (tmp_path / "b.log").write_text("sizes: 1x2x3\ndtype: f16\ncalls: 4\ntiming: {cold: 7}\n")
    workload = read_files(sorted(tmp_path.iterdir()))
    [entry] = workload.entries.values()
    assert (workload.listed, entry.calls, entry.timing) == (2, 5, Timing(cold=7, hot=50))


def test_the_rocblas_sample():
    workload = read_files([shared("samples/rocblas_bench.sh")])
    assert list(workload.entries) == [
        Problem.create(1024, 1024, 4096, trans_b="T"),
        Problem.create(64, 128, 128, batch=512),
        Problem.create(64, 128, 128, batch=512, trans_b="T"),
        Problem.create(128, 128, 64, batch=512, trans_a="T"),
    ]
    assert workload.notes.lines() == []


def test_the_sequence_sample():
    [sequence] = read_files([shared("samples/sequence.yaml")]).sequences
    assert [(layer.problem, layer.algo_index) for layer in sequence.layers] == [
        (Problem.create(256, 256, 256, "f16", a_type="f8", compute_type="f32_f16"), 60),
        (Problem.create(256, 256, 256, "f16", bias_type="f16"), 35023),
        (None, None),
    ]
    assert sequence.timing == Timing(1000, 10, 512 * 2**20, 32 * 2**20)
    assert (sequence.use_graph, sequence.print_kernel_info) == (False, True)
