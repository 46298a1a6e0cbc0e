"""Digests of what a run reads, by which a resumed run knows that it is still the same experiment."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from datta_engine.data.base import Domain, Indices
from datta_engine.data.demo import DemoDomain
from datta_engine.data.images import FileDomain
from datta_engine.nn.targets import DERIVED
from datta_engine.run.experiment import Experiment
from datta_engine.run.stopped import code_files

_FILES_OPENED, _BYTES_READ = 200, 1 << 16
"""Opening each of ImageNet-C's 750,000 files would take minutes on a network disk."""
_ROWS_AT_ONCE = 1000


def digests(experiment: Experiment) -> dict[str, str]:
    """Each under the words that a refusal names it by."""
    found = {"the weights": experiment.start.fingerprint}
    found |= {f"the file {file}": _digest(file.read_bytes()) for file in code_files(experiment.settings)}
    found |= {f"the images of {domain.name}": _images(domain, used) for domain, used in experiment.stream.used}
    if source := experiment.source:
        found["the source images"] = _images(source.domain, source.chosen)
    elif (targets := experiment.method.targets) and targets.origin != DERIVED:
        found["the source targets"] = _digest(*(part.numpy().tobytes() for part in targets.means + targets.variances))
    return found


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _images(domain: Domain, indices: Indices) -> str:
    digest = hashlib.sha256(indices.tobytes() + domain.labels[indices].tobytes())
    for part in _content(domain, np.sort(indices)):
        digest.update(part)
    return digest.hexdigest()


def _content(domain: Domain, indices: Indices) -> Iterator[bytes]:
    if isinstance(domain, DemoDomain):
        yield domain.grey.tobytes()
    elif isinstance(domain, FileDomain):
        yield b"\0".join(domain.files[indices])
        for index in indices[:: -(-len(indices) // _FILES_OPENED)]:
            with suppress(OSError), domain.path(index).open("rb") as file:  # the loader names an unreadable one
                yield file.read(_BYTES_READ) + b"%d" % file.seek(0, 2)
    else:
        for rows in np.split(indices, range(_ROWS_AT_ONCE, len(indices), _ROWS_AT_ONCE)):
            yield domain.read(rows).tobytes()
