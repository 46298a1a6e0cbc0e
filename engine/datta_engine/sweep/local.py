"""Does a sweep's runs on this machine, a few at a time, spread over its GPUs."""

import os
import subprocess
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from time import sleep

from datta_engine.sweep import process
from datta_engine.sweep.folder import Run
from datta_engine.sweep.status import Status

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class _Active:
    run: Run
    child: subprocess.Popen[bytes]
    gpu: str | None


def visible_gpus(count: int) -> list[str]:
    """What CUDA_VISIBLE_DEVICES must say to select each of the `count` GPUs that this process sees."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = map(str, range(count)) if listed is None else listed.split(",")
    return [name.strip() for name in names if name.strip()][:count]


def _takes_any_gpu(run: Run) -> bool:
    return run.settings.device in ("auto", "cuda")


def run_locally(runs: Sequence[Run], jobs: int | None, gpus: Sequence[str]) -> Generator[Status, None, None]:
    """Yield how the runs stand, several times a second. Closing the generator stops those that are under way."""
    jobs = min(jobs or (len(gpus) if gpus and all(map(_takes_any_gpu, runs)) else 1), len(runs))
    waiting, active = deque(runs), list[_Active]()
    try:
        while waiting or active:
            while waiting and len(active) < jobs:
                run, busy = waiting.popleft(), [other.gpu for other in active]
                gpu = min(gpus, key=busy.count) if gpus and _takes_any_gpu(run) else None
                environment = process.share_of_cores(jobs) | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
                run.claim()
                active.append(_Active(run, process.start(run, environment), gpu))
            ended = []
            for job in [job for job in active if job.child.poll() is not None]:
                process.kill(job.child)
                active.remove(job)
                ended.append((job.run, process.failure(job.run, job.child.returncode)))
            yield Status([job.run for job in active], ended)
            if not ended:
                sleep(_POLL_SECONDS)
    finally:
        process.stop([job.child for job in active])
