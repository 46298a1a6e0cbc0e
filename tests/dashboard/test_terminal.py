"""The whole program in a real pseudo-terminal."""

import re
import signal
from pathlib import Path

import pytest

from helpers import SHORT, batches, model_file, read_json
from synthetic_run import write_run
from terminal import Terminal

LEFT_THE_SCREEN = b"\x1b[?1049l"


def test_a_finished_run_waits_for_q_and_prints_its_table():
    with Terminal("watch", *SHORT, "--out", "r") as terminal:
        terminal.wait_for("completed")
        terminal.press("q")
        assert terminal.exit_status() == 0
    assert f"{read_json('r/summary.json')['error']:.2f}".encode() in terminal.output.partition(LEFT_THE_SCREEN)[2]


@pytest.mark.parametrize("how", ["q", "\x03", signal.SIGTERM])
def test_quitting_while_paused(how):
    with Terminal("watch", *SHORT, "--paused", "--out", "r") as terminal:
        terminal.wait_for("paused")
        terminal.press("n")
        terminal.wait_for(" 1/4")
        terminal.press(how) if isinstance(how, str) else terminal.process.kill(how)
        assert terminal.exit_status() == 130
    assert LEFT_THE_SCREEN in terminal.output
    assert (read_json("r/summary.json")["status"], len(batches("r"))) == ("interrupted", 1)


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ("import time; time.sleep(600)", "Loading"),
        (
            "import time; return with_hook(lambda size: time.sleep(600 * (size > 2)))",
            "running",
        ),
    ],
    ids=["loading", "stepping"],
)
def test_q_does_not_wait_for_a_busy_engine(body, shown):
    with Terminal("watch", *SHORT, "--model", model_file(body=body), "--out", "r") as terminal:
        terminal.wait_for(shown)
        terminal.press("q")
        assert terminal.exit_status() == 130
    assert (read_json("r/summary.json")["status"], read_json("r/config.json")["format"]) == ("interrupted", 1)


def test_an_engine_failure_shows_its_cause_and_exits_1():
    body = "return with_hook(lambda size: 1 / (size - 40))"
    with Terminal("watch", *SHORT, "--model", model_file(body=body), "--out", "r") as terminal:
        assert terminal.exit_status() == 1
    assert b"ZeroDivisionError: division by zero" in terminal.output.partition(LEFT_THE_SCREEN)[2]
    assert b"Traceback" not in terminal.output
    assert read_json("r/summary.json")["status"] == "failed"


def test_bad_input_found_while_loading_exits_2_and_leaves_nothing():
    with Terminal("watch", "--samples", 9999, "--out", "r") as terminal:
        assert terminal.exit_status() == 2
    assert b"has 2000" in terminal.output.partition(LEFT_THE_SCREEN)[2]
    assert not Path("r").exists()


def test_run_shows_progress_bars_on_a_terminal():
    with Terminal("run", *SHORT) as terminal:
        assert terminal.exit_status() == 0
    assert b"all domains" in terminal.output


def test_no_color_sends_no_colour():
    with Terminal("replay", write_run(Path("a")), NO_COLOR="1") as terminal:
        assert "█" in terminal.wait_for("quit")
        terminal.press("q")
        assert terminal.exit_status() == 0
    assert not re.search(rb"[34]8;[25];", terminal.output)
