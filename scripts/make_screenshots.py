"""Runs the demo and captures each view of the dashboard in screenshots/.

python scripts/make_screenshots.py
"""

import asyncio
import contextlib
import tempfile
from pathlib import Path

from datta_engine.run.session import Session
from datta_engine.spec.config import resolve
from datta_tui.dashboard.app import Dashboard
from datta_tui.dashboard.keys import VIEWS
from datta_tui.dashboard.replay import ReplayFeed
from datta_tui.dashboard.scene import Scene

FOLDER = Path(__file__).resolve().parent.parent / "screenshots"
METHODS = ["datta", "source", "ttbn"]
SMALL, MEDIUM, LARGE = (80, 24), (132, 42), (200, 60)
INSPECT = "home ] ] ] ] ] ] } + +"
"""Put the cursor on the reset after the sixth shift, and zoom in."""


async def capture(name: str, size: tuple[int, int], keys: str, methods: list[str]) -> None:
    app = Dashboard(Scene(ReplayFeed([Path("runs", method) for method in methods])))
    async with app.run_test(size=size) as pilot:
        await pilot.press(*keys.split())
        await pilot.pause()
        (FOLDER / f"{name}.svg").write_text(app.export_screenshot(simplify=True), encoding="utf-8")


async def capture_all() -> None:
    for number, view in enumerate(VIEWS, 1):
        methods, keys = (METHODS, str(number)) if view == "compare" else (METHODS[:1], f"{INSPECT} {number}")
        await capture(f"{view}-80x24", SMALL, keys, methods)
        await capture(f"{view}-200x60", LARGE, keys, methods)
    await capture("overview", MEDIUM, INSPECT, METHODS[:1])
    await capture("help", SMALL, "?", METHODS[:1])
    await capture("light-blocks", MEDIUM, f"{INSPECT} c b", METHODS[:1])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for method in METHODS:
            for _ in Session(resolve({"method": method, "out": Path("runs", method)})).events():
                pass
        asyncio.run(capture_all())


if __name__ == "__main__":
    main()
