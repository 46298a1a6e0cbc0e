"""Drives the dashboard with real key presses, and reads its screen as text."""

import asyncio
import functools
from contextlib import asynccontextmanager

from datta_tui.dashboard.app import Dashboard
from datta_tui.dashboard.look import Look
from datta_tui.dashboard.scene import Scene


def in_loop(test):
    @functools.wraps(test)
    def wrapper(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return wrapper


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app, self.scene = pilot, pilot.app, pilot.app.scene

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    async def press(self, keys):
        await self.pilot.press(*keys.split())
        await self.pilot.pause()
        return self.text

    async def sees(self, *texts):
        for _ in range(1200):
            if all(text in self.text for text in texts):
                return True
            await asyncio.sleep(0.05)
        raise AssertionError(f"{texts} never appeared on:\n{self.text}")


@asynccontextmanager
async def opened(feed, size=(80, 24), **look):
    async with Dashboard(Scene(feed, Look(**look))).run_test(size=size, notifications=True) as pilot:
        await pilot.pause()
        yield Driver(pilot)
