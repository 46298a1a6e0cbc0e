"""One run as a process of its own, on this machine or in a Slurm job."""

import itertools
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic

from datta_engine.sweep.folder import JOB, LOG, REQUEST, Run

UNFINISHED = ".unfinished"
_GRACE_SECONDS = 60


def command_line(directory: Path) -> list[str]:
    arguments = ["--config", str(directory / REQUEST), "--out", str(directory)]
    return [sys.executable, "-P", "-u", "-m", "datta_tui", "run", *arguments]


def handle_unfinished(directory: Path) -> None:
    """Move what an earlier attempt left to a hidden folder of the sweep, so that the run can start afresh."""
    left = [path for path in directory.iterdir() if path.name not in (REQUEST, JOB)]
    if left:
        places = (directory.parent / UNFINISHED / f"{directory.name}.{number}" for number in itertools.count(1))
        aside = next(place for place in places if not place.exists())
        aside.mkdir(parents=True)
        for path in left:
            path.rename(aside / path.name)


def start(
    run: Run, environment: Mapping[str, str], setup: Callable[[], object] | None = None
) -> subprocess.Popen[bytes]:
    """Start a claimed run. Its session is its own, so Ctrl-C reaches it once, through `stop`."""
    handle_unfinished(run.directory)
    with (run.directory / LOG).open("ab") as log:
        return subprocess.Popen(
            command_line(run.directory),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=os.environ | dict(environment),
            start_new_session=True,
            preexec_fn=setup,
        )


def stop(processes: Collection[subprocess.Popen[bytes]]) -> None:
    """Let the runs close their records. Kill those that take too long, or all at a second Ctrl-C."""
    deadline = monotonic() + _GRACE_SECONDS
    try:
        for process in processes:
            process.terminate()
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - monotonic(), 0))
    finally:
        for process in processes:
            kill(process)


def kill(process: subprocess.Popen[bytes]) -> None:
    """End a run, and the processes that read its images."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def failure(run: Run, status: int) -> str | None:
    """Why a run whose process has ended did not complete, or None if it did."""
    if run.completed:
        return None
    if status < 0:
        memory = ", as when memory runs out" * (status == -9)
        return f"Its process was ended by signal {-status}{memory}."
    return run.trouble()


def share_of_cores(jobs: int) -> dict[str, str]:
    """The environment in which `jobs` runs together use the threads of one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    threads = str(max((int(asked) if asked.isdecimal() else cores) // jobs, 1))
    return {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads} if jobs > 1 else {}
