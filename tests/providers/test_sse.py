from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from codemeld.providers.sse import EventParser

lines = st.text(st.characters(exclude_characters="\r\n", exclude_categories=["Cs"]), max_size=8)


def parse(*chunks):
    parser = EventParser()
    return [event for chunk in chunks for event in parser.feed(chunk)] + parser.end()


@given(
    st.lists(st.lists(lines.map(lambda text: f"<{text}>".encode()), min_size=1, max_size=3), max_size=4),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.sampled_from([b"", b"\xef\xbb\xbf"]),
    st.sets(st.integers(0, 200)),
)
def test_events_survive_any_line_ending_and_any_split(events, end, mark, cuts):
    stream = mark + b"".join(
        b"".join(b"data: " + line + end for line in event) + b": note" + end + end for event in events
    )
    edges = [0, *sorted(cuts), None]
    chunks = [stream[start:stop] for start, stop in pairwise(edges)]
    assert parse(*filter(None, chunks)) == [b"\n".join(event) for event in events]


def test_the_space_and_the_last_blank_line_are_optional():
    assert parse(b"event: x\ndata:1\n\ndata:\n\ndata: 2") == [b"1", b"2"]


def test_an_error_field_is_an_error_event():
    assert parse(b'error: {"code": 400}\n\n') == [b'{"error": {"code": 400}}']
