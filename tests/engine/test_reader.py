"""Reading records that grow, are cut back, or were damaged or edited."""

from pathlib import Path

import pytest

from datta_engine.reader import RecordReader
from synthetic_run import write_run


@pytest.fixture
def record():
    return write_run(Path("r"), domains=2, batches=3, batch_size=4, thumbnails=0)


@pytest.mark.parametrize("name", ["events.jsonl", "pace.jsonl"])
def test_a_record_that_is_cut_back_and_written_again_is_noticed(record, name):
    path, reader = record / name, RecordReader(record)
    whole = path.read_bytes()
    kept = b"".join(whole.splitlines(keepends=True)[:-1])
    assert not reader.rewritten()
    reader.read()
    for content, rewritten in [
        (whole + b'{"type":"ba', False),
        (kept, True),
        (kept + b'{"type":"end","status":"failed","message":"' + b"x" * 200 + b'"}\n', True),
        (whole, False),
    ]:
        path.write_bytes(content)
        assert (reader.read(), reader.rewritten(), reader.share_read) == ([], rewritten, 1)
    path.unlink()
    assert reader.rewritten()
