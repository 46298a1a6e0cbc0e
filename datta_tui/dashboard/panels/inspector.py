"""The batch at the cursor: its figures, what was mistaken for what, and its images."""

from collections import Counter

import numpy as np
from PIL import Image

from datta_engine.record.thumbnails import SIDE, thumbnail_places, unpack_thumbnails
from datta_tui.dashboard.canvas import BOLD, Canvas, Span, clipped
from datta_tui.dashboard.look import RIGHT, STEER, WRONG
from datta_tui.dashboard.panels.base import Panel
from datta_tui.dashboard.panels.charts import number, percent
from datta_tui.dashboard.panels.detector import verdict
from datta_tui.text import plural


class BatchFacts(Panel):
    heading = "Batch"

    def paint(self, canvas: Canvas) -> None:
        run, batch, palette = self.scene.run, self.scene.focus, canvas.palette
        labels, predictions = run.batch(batch)
        domain = run.domain_at(batch)
        self.title(canvas, [Span(clipped(domain.name, canvas.width - 14), palette.blue)], heading=f"Batch {batch}")

        def value(signal: str) -> str:
            return number(run[signal][batch])

        right = np.count_nonzero(labels == predictions)
        facts = {
            "accuracy": [
                Span(percent(run["accuracy"][batch]), palette.text | BOLD),
                Span(f"  {right} of {len(labels)}"),
            ],
            "confidence": [Span(value("confidence"))],
        }
        if not run.labelled:
            del facts["accuracy"]
        if "raw_accuracy" in run.present:
            facts["unfiltered"] = [Span(percent(run["raw_accuracy"][batch]))]
        if "da_loss" in run.present:
            facts["DA loss"] = [Span(value("da_loss"))]
            facts["averages"] = [Span(f"short {value('short_avg')}, long {value('long_avg')}")]
            facts["entropy"] = [Span(value("em_loss"))]
        facts |= {name.lower(): [Span(number(values[batch]))] for name, values in run.own.items()}
        if run.detects or "da_loss" in run.present or run["skipped"][batch] or batch in run.tally.resets:
            facts["detector"] = verdict(run, batch, palette)
        if steers := [f"τ {s.tau:g}" if s.tau else s.action for s in run.tally.steers if s.index == batch]:
            facts["steered"] = [Span(f"{STEER} {', '.join(steers)}, just before", palette.purple)]
        indent = min(max(map(len, facts)) + 1, 20)
        for y, (name, spans) in enumerate(facts.items(), 1):
            canvas.write(0, y, clipped(name, indent - 1), palette.dim)
            canvas.write_spans(indent, y, spans)


class Confusions(Panel):
    heading = "True → predicted"

    def paint(self, canvas: Canvas) -> None:
        run, palette = self.scene.run, canvas.palette
        labels, predictions = run.batch(self.scene.focus)
        pairs = Counter(zip(labels.tolist(), predictions.tolist(), strict=True)).most_common()
        shown = pairs[: max(canvas.height - 1 - (len(pairs) >= canvas.height), 0)]
        self.title(canvas)
        for y, ((label, prediction), count) in enumerate(shown, 1):
            mark, colour = (RIGHT, palette.blue) if label == prediction else (WRONG, palette.orange)
            x = canvas.write(0, y, f"{count:>3} {mark} ", colour)
            if label == prediction:
                canvas.write(x, y, run.classes[label])
            else:
                canvas.write(
                    x, y, f"{clipped(run.classes[label], (canvas.width - 9) // 2)} → {run.classes[prediction]}"
                )
        if rest := len(pairs) - len(shown):
            canvas.write(0, 1 + len(shown), f"    and {plural(rest, 'rarer pair')}", palette.dim)


class Pictures(Panel):
    heading = "Images"

    def paint(self, canvas: Canvas) -> None:
        scene, run, palette = self.scene, self.scene.run, canvas.palette
        if scene.feed.state == "running" and scene.viewport.cursor is None and scene.view != "batch":
            # Pictures cost more to draw than all the charts together, so while the engine runs they change by domain.
            batch = run.domain_at(scene.focus).first_batch
        else:
            batch = scene.focus
        pictures = unpack_thumbnails(run.thumbnails(batch))
        if not pictures:
            self.nothing(canvas, "This record keeps no thumbnails.")
            return
        labels, predictions = run.batch(batch)
        side = min(2 * (canvas.height - 3), SIDE)
        if side < 4:
            return
        kept = list(zip(pictures, thumbnail_places(len(labels), len(pictures)), strict=False))
        shown = [kept[place] for place in thumbnail_places(len(kept), (canvas.width + 1) // (side + 1))]
        self.title(canvas, [Span(f"{len(shown)} of the {len(labels)} in batch {batch}", palette.dim)])
        pitch = min((canvas.width + 1) // max(len(shown), 1), side + 8)
        for column, (picture, place) in enumerate(shown):
            x, y = column * pitch, 1 + side // 2
            # Five bits a channel look the same, and let more cells share a style.
            rgb = np.asarray(picture.resize((side, side), Image.Resampling.BOX), np.int64) & 0xF8
            canvas.pixels(x, 1, rgb @ [1 << 16, 1 << 8, 1], rgb.mean(2) / 255)
            true, predicted = run.classes[labels[place]], run.classes[predictions[place]]
            if not run.labelled:
                canvas.write(x, y, clipped(predicted, pitch - 1))
            elif labels[place] == predictions[place]:
                canvas.write(x, y, clipped(f"{RIGHT} {true}", pitch - 1), palette.blue)
            else:
                canvas.write(x, y, clipped(f"{WRONG} {true}", pitch - 1), palette.orange | BOLD)
                canvas.write(x, y + 1, clipped(f"→ {predicted}", pitch - 1), palette.orange)
