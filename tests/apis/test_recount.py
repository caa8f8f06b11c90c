import pytest

from coldspot.apis import exchange_call
from coldspot.apis.recount import recount

GATEWAY = "https://gateway.example/v1/messages"


def calls_with(rows, url=GATEWAY):
    """Each row has a prompt's true tokens, then `input_tokens` and the read as reported."""
    return [
        exchange_call(
            {"model": "m", "messages": [{"role": "user", "content": "word" * size}]},
            {"usage": {"input_tokens": told, "cache_read_input_tokens": read}},
            url=url,
        )
        for size, told, read in rows
    ]


TWICE = [(1000, 1000, 0), (1500, 1500, 990), (2000, 2000, 1490), (2500, 2500, 1990)]


def test_reads_that_the_input_holds_too_are_counted_once():
    calls = calls_with(TWICE)
    assert len(recount(calls)) == 1
    assert [call.usage.input for call in calls] == [1000, 1500, 2000, 2500]


@pytest.mark.parametrize(
    ("rows", "url"),
    [
        pytest.param(TWICE, "https://api.anthropic.com/v1/messages", id="Anthropic itself"),
        pytest.param(TWICE[:3], GATEWAY, id="two sizes of read"),
        pytest.param([*TWICE, (3000, 510, 2490)], GATEWAY, id="a read above the input"),
        pytest.param([(n, n - 500, 500) for n in (1000, 3000, 9000)], GATEWAY, id="long tails"),
        pytest.param([(3 * n, 2 * n, n) for n in (500, 900, 2000)], GATEWAY, id="either fits"),
        pytest.param([(n, n, 800) for n in (1000, 3000, 9000)], GATEWAY, id="a hidden prefix"),
    ],
)
def test_counts_stand_unless_the_sizes_contradict_them(rows, url):
    calls = calls_with(rows, url)
    assert recount(calls) == []
    assert [call.usage.uncached for call in calls] == [told for _, told, _ in rows]


@pytest.mark.parametrize(("noise", "is_corrected"), [(100, True), (250, False)])
def test_the_other_reading_must_fit_far_better(noise, is_corrected):
    rows = [(1000, 1000 + noise, 0), *TWICE[1:]]
    assert bool(recount(calls_with(rows))) == is_corrected
