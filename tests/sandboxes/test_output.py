from hypothesis import given, settings
from hypothesis import strategies as st

from crossfix.sandboxes.shell import OutputBuffer, Scanner

TOKEN = b"\x1eab"
noise = st.lists(st.sampled_from([b"\x1e", b"a", b"b", b"\n", b" 0"])).map(b"".join)
seeded = settings(derandomize=True, deadline=None)


@seeded
@given(noise.filter(lambda text: TOKEN not in text), noise, st.integers(1, 9))
def test_a_token_is_found_however_the_stream_is_cut(output, late, size):
    stream = output + TOKEN + b" 17\n" + late
    scanner, seen, line = Scanner(), b"", None
    while line is None:
        assert stream
        scanner.feed(stream[:size])
        stream = stream[size:]
        sure, line = scanner.take(TOKEN)
        seen += sure
    assert (seen, line) == (output, b" 17")


@seeded
@given(st.lists(st.binary(max_size=12)))
def test_a_capture_keeps_all_or_the_two_ends(chunks):
    capture, whole = OutputBuffer(kept=10), b"".join(chunks)
    for chunk in chunks:
        capture.add(chunk)
    ends = b"%s\n[... %d bytes omitted ...]\n%s" % (whole[:5], len(whole) - 10, whole[-5:])
    assert capture.total == len(whole)
    assert capture.value() == (whole if len(whole) <= 10 else ends)
