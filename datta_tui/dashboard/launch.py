"""Opens the dashboard, and turns how it closed into an exit status."""

import asyncio
import gc
import os
import sys
from contextlib import suppress
from multiprocessing import resource_tracker

from datta_engine.run.session import Session
from datta_engine.spec.settings import Settings
from datta_tui.dashboard.app import Dashboard
from datta_tui.dashboard.feed import Feed
from datta_tui.dashboard.live import LiveFeed
from datta_tui.dashboard.look import DARK, LIGHT, Look
from datta_tui.dashboard.scene import Scene
from datta_tui.dashboard.viewport import Viewport
from datta_tui.exits import FAILED, INTERRUPTED, STOP_SIGNALS, exit_now, report

LIVE_SPAN = 200
"""Batches in view as a live run begins: a few domains of the demo, with single batches still visible."""


def _show(feed: Feed, viewport: Viewport, light: bool, braille: bool) -> int:
    """Run the dashboard until it closes, and return the status of any error that closed it."""
    look = Look(LIGHT if light else DARK, braille, colour=not os.environ.get("NO_COLOR"))
    if look.colour:
        os.environ.pop("NO_COLOR", None)  # empty means unset, but not to Textual
    app = Dashboard(Scene(feed, look, viewport))

    async def run() -> None:
        for number in STOP_SIGNALS if os.name == "posix" else ():
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        await app.run_async()

    # A frame makes thousands of short-lived objects. By default they set off full collections, of 50 ms each.
    gc.freeze()
    gc.set_threshold(20_000)
    with suppress(KeyboardInterrupt):
        asyncio.run(run())
    return report(app.error) if app.error else FAILED if app.return_code else 0


def watch(session: Session, rival: Settings | None, paused: bool, light: bool, braille: bool) -> int:
    from datta_tui.results import offer_resume, print_result

    feed = LiveFeed(session, rival, paused)
    if os.name == "posix":  # started later, it would inherit Textual's stand-in for stderr, and fail
        resource_tracker.ensure_running()
    feed.start()
    try:
        status = _show(feed, Viewport(LIVE_SPAN), light, braille)
    finally:
        stopped = feed.stop(patience=0.2)
    end = feed.sessions[0].tally.end
    if not status:
        status = 0 if end and end.status == "completed" else INTERRUPTED
        with suppress(OSError):  # the terminal may be gone
            for each in feed.sessions:
                print_result(each)
            sys.stdout.flush()
    offer_resume(session)
    if not stopped:
        exit_now(status)
    return status


def replay(feed: Feed, light: bool, braille: bool) -> int:
    return _show(feed, Viewport(), light, braille)
