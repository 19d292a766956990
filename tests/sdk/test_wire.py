import pytest

from sentinel_client import Conflict, DaemonUnavailable
from sentinel_client.sdk.wire import Decoder, Message

STREAM = '{"method": "proposal.event", "params": {"id": "é"}}\n{"id": 1, "result": "\\udcff"}\n'.encode()


@pytest.mark.parametrize("size", [1, 2, 7, len(STREAM)])
def test_messages_arrive_whole_however_the_bytes_are_cut(size):
    decoder = Decoder()
    messages = [each for start in range(0, len(STREAM), size) for each in decoder.feed(STREAM[start : start + size])]
    assert messages == [Message("proposal.event", {"id": "é"}), Message(None, "\udcff")]


def test_half_an_answer_is_no_answer():
    decoder = Decoder()
    assert list(decoder.feed(b'{"id": 1, "result": 1}')) == []
    with pytest.raises(DaemonUnavailable):
        list(decoder.feed(b""))


def test_an_error_comes_back_as_its_class():
    sent = (
        b'{"id": 1, "error": {"code": -32002, "message": "m", "data": {"problems": [{"index": 3, "message": "p"}]}}}\n'
    )
    with pytest.raises(Conflict) as raised:
        list(Decoder().feed(sent))
    assert raised.value.problems == [{"index": 3, "message": "p"}]
