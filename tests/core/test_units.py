import pytest

from sweep.core.errors import InputError
from sweep.core.units import MIB, count, format_bytes, format_duration, parse_duration_s


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("0.5s", 0.5), (" 10M ", 600), ("1h30m", 5400), ("1m5", 65)]
)
def test_durations_are_read(text, seconds):
    assert parse_duration_s(text, "--wait") == seconds


@pytest.mark.parametrize("text", ["", "0", "-5s", "10ms", "2d", "m", "nan"])
def test_other_text_is_not_a_duration(text):
    with pytest.raises(InputError) as caught:
        parse_duration_s(text, "--wait")
    assert str(caught.value) == (
        f"--wait: {text!r} is not a positive duration; write it like 90s, 10m or 1h30m"
    )


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.2, "0s"), (59.6, "1m00s"), (125, "2m05s"), (3900, "1h05m")]
)
def test_durations_are_written(seconds, text):
    assert format_duration(seconds) == text


def test_bytes_and_counts_are_written():
    assert [format_bytes(MIB * mib) for mib in (0.5, 1023, 1536)] == [
        "0.5 MiB",
        "1,023.0 MiB",
        "1.5 GiB",
    ]
    assert [count(number, "GPU") for number in (0, 1, 1000)] == ["0 GPUs", "1 GPU", "1,000 GPUs"]
