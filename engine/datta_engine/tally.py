"""A run's running score, computed from its events alone."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from datta_engine.events import Batch, End, Event, Notice, Pace, Start


@dataclass
class DomainScore:
    name: str
    planned: int
    samples: int = 0
    wrong: int = 0
    resets: int = 0

    @property
    def error(self) -> float:
        """In percent. Defined once the domain has samples."""
        return 100 * self.wrong / self.samples


class Tally:
    def __init__(self) -> None:
        self.start: Start | None = None
        self.end: End | None = None
        self.notices: list[str] = []
        self.domains: list[DomainScore] = []
        self.resets: list[int] = []
        self.batches = 0
        self.images = 0
        self.position = 0
        """The index in `domains` of the latest batch."""
        self._warmup = Pace(0, 0, 0)
        self._steady = Pace(0, 0, 0)

    def add(self, event: Event) -> None:
        match event:
            case Batch():
                # By count rather than by name, since a domain may be met twice.
                if self.current.samples >= self.current.planned:
                    self.position += 1
                score = self.current
                score.samples += len(event.labels)
                score.wrong += event.wrong
                if event.reset:
                    score.resets += 1
                    self.resets.append(event.index)
                self.batches += 1
                self.images += len(event.labels)
            case Pace():
                total = self._warmup if event.warmup else self._steady
                total.images += event.images
                total.seconds += event.seconds
                total.waiting += event.waiting
            case Start():
                self.start = event
                self.domains = [DomainScore(domain.name, domain.samples) for domain in event.domains]
            case Notice():
                self.notices.append(event.message)
            case End():
                self.end = event

    @property
    def current(self) -> DomainScore:
        return self.domains[self.position]

    @property
    def begun(self) -> list[DomainScore]:
        return [domain for domain in self.domains if domain.samples]

    @property
    def planned_images(self) -> int:
        return sum(domain.planned for domain in self.domains)

    @property
    def error(self) -> float | None:
        """The paper's score: the mean of the domains' error rates, in percent."""
        return fmean(domain.error for domain in self.begun) if self.images else None

    @property
    def images_per_second(self) -> float | None:
        """After warm-up, unless the run was all warm-up."""
        total = self._steady if self._steady.seconds else self._warmup
        return total.images / total.seconds if total.seconds else None

    @property
    def seconds_left(self) -> float | None:
        rate = self.images_per_second
        return (self.planned_images - self.images) / rate if rate else None

    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        return {
            "status": self.end.status if self.end else "interrupted",
            "message": self.end.message if self.end else None,
            "error": self.error,
            "domains": [
                {"name": domain.name, "samples": domain.samples, "wrong": domain.wrong, "error": domain.error}
                for domain in self.begun
            ],
            "resets": self.resets,
            "batches": self.batches,
            "images_per_second": self.images_per_second,
        }
