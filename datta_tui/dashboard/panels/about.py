"""The run's settings, notes and device."""

import textwrap

from datta_tui.dashboard.canvas import Canvas
from datta_tui.dashboard.panels.bars import device_facts
from datta_tui.dashboard.panels.base import Panel
from datta_tui.text import additions, printable

_SETTINGS = {
    "data": "dataset severity samples order delta seed batch_size",
    "method": "method continual lr optimizer",
    "step": "backend precision",
}


class About(Panel):
    heading, needs_batches = "Run", False

    def paint(self, canvas: Canvas) -> None:
        if not self.scene.feed.runs:
            return
        run, palette = self.scene.run, canvas.palette
        start, end, config = run.tally.start, run.tally.end, run.config
        facts = [("warning", warning) for warning in self.scene.warnings()]
        facts += [(end.status, end.message)] if end and end.message else []
        facts += [("note", notice) for notice in (start.notices if start else [])]
        marked = len(facts)
        facts.append(("record", str(run.reader.directory)))
        method = " ".join(run.spec.own_settings)
        for name, keys in _SETTINGS.items():
            if name == "method":
                keys += f" {method}"
            values = [f"{key.replace('_', '-')}={config[key]}" for key in keys.split() if config.get(key) is not None]
            facts.append((name, "  ".join(values)))
        facts.append(("additions", ", ".join(additions(config))))
        if start:
            facts += [("weights", f"{start.weights} ({start.fingerprint[:12]})"), ("targets", start.targets or "")]
        facts.append(("device", ", ".join(device_facts(run))))
        steers = [f"{f'τ={s.tau:g}' if s.tau else s.action} before batch {s.index}" for s in run.tally.steers]
        facts.append(("steered", ", ".join(steers)))
        if isinstance(versions := config.get("versions"), dict):
            facts.append(("versions", "  ".join(f"{name}={version}" for name, version in versions.items())))

        y = 0
        for number, (name, text) in enumerate(facts):
            if lines := textwrap.wrap(printable(text), max(canvas.width - 10, 1), break_on_hyphens=False):
                canvas.write(0, y, name, palette.orange if number < marked else palette.dim)
                for y, line in enumerate(lines, y):  # noqa: B020
                    canvas.write(10, y, line)
                y += 1 + (canvas.height > 30)
