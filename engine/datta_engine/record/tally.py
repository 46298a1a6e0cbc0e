"""A run's running score, computed from its events alone."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from datta_engine.record.events import Batch, End, Event, Pace, Start, Steer


@dataclass
class DomainScore:
    name: str
    planned: int
    first_batch: int = 0
    samples: int = 0
    wrong: int | None = 0
    """None without labels."""
    resets: int = 0
    raw_wrong: int | None = None
    """With the label filter, the method's own mistakes."""

    @property
    def is_complete(self) -> bool:
        return 0 < self.planned <= self.samples

    @property
    def error(self) -> float | None:
        """In percent. Defined once the domain has samples."""
        return None if self.wrong is None else 100 * self.wrong / self.samples

    @property
    def raw_error(self) -> float | None:
        return None if self.raw_wrong is None else 100 * self.raw_wrong / self.samples


def _raw(error: float | None) -> dict[str, float]:
    return {} if error is None else {"raw_error": error}


class Tally:
    def __init__(self) -> None:
        self.start: Start | None = None
        self.end: End | None = None
        self.steers: list[Steer] = []
        self.pace: Pace | None = None
        """The latest."""
        self.domains: list[DomainScore] = []
        self.shifts: list[int] = []
        """The first batch of each domain that follows a different one."""
        self.resets: list[int] = []
        self.batches = 0
        self.images = 0
        self.skipped = self.dropped = self.unreadable = 0
        """Batches that were not finite, frames that a live source dropped, and images that could not be read."""
        self.corrections: list[str] = []
        self.position = 0
        """The index in `domains` of the latest batch."""
        self._warmup = Pace(0, 0, 0)
        self._steady = Pace(0, 0, 0)

    def add(self, event: Event) -> None:
        match event:
            case Batch():
                if self.batches and event.domain != self.current.name:
                    self.shifts.append(self.batches)
                score = self._domain_of(event)
                wrong = event.wrong
                score.samples += len(event.predictions)
                score.wrong = None if wrong is None or score.wrong is None else score.wrong + wrong
                if (raw_wrong := event.raw_wrong) is not None:
                    score.raw_wrong = (score.raw_wrong or 0) + raw_wrong
                if event.reset:
                    score.resets += 1
                    self.resets.append(event.index)
                self.batches += 1
                self.skipped += bool(event.skipped)
                self.dropped += event.dropped
                self.unreadable += event.unreadable
                self.corrections += [name for name in event.corrections if name not in self.corrections]
                self.images += len(event.predictions)
            case Pace():
                self.pace = event
                total = self._warmup if event.warmup else self._steady
                total.images += event.images
                total.seconds += event.seconds
                total.waiting += event.waiting
            case Start():
                self.start, self.corrections = event, list(event.corrections)
                self.domains = [DomainScore(domain.name, domain.samples) for domain in event.domains]
            case Steer():
                self.steers.append(event)
            case End():
                self.end = event

    def _domain_of(self, batch: Batch) -> DomainScore:
        following = self.position + bool(self.batches)
        planned = following < len(self.domains) and self.domains[following].name == batch.domain
        # A domain may follow itself, so its name alone does not show where it ends.
        if not self.batches or self.current.name != batch.domain or (planned and self.current.is_complete):
            if not planned:
                self.domains.insert(following, DomainScore(batch.domain, 0))
            self.position = following
            self.current.first_batch = self.batches
        return self.current

    @property
    def current(self) -> DomainScore:
        return self.domains[self.position]

    @property
    def begun(self) -> list[DomainScore]:
        return [domain for domain in self.domains if domain.samples]

    @property
    def planned_images(self) -> int:
        return sum(max(domain.planned, domain.samples) for domain in self.domains)

    @property
    def error(self) -> float | None:
        """The paper's score: the mean of the domains' error rates, in percent."""
        errors = [domain.error for domain in self.begun if domain.error is not None]
        return fmean(errors) if errors else None

    @property
    def raw_error(self) -> float | None:
        """The same before the label filter, if that is on."""
        errors = [domain.raw_error for domain in self.begun if domain.raw_error is not None]
        return fmean(errors) if errors else None

    @property
    def images_per_second(self) -> float | None:
        """After warm-up, unless the run was all warm-up."""
        total = self._steady if self._steady.seconds else self._warmup
        return total.images / total.seconds if total.seconds else None

    @property
    def waiting_share(self) -> float | None:
        """The share of the time after warm-up that went to waiting for data."""
        return self._steady.waiting / self._steady.seconds if self._steady.seconds else None

    @property
    def seconds_left(self) -> float | None:
        rate = self.images_per_second
        return (self.planned_images - self.images) / rate if rate and self.start and self.start.domains else None

    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        return {
            "status": self.end.status if self.end else "interrupted",
            "message": self.end.message if self.end else None,
            "error": self.error,
            **_raw(self.raw_error),
            "domains": [
                {"name": domain.name, "samples": domain.samples, "wrong": domain.wrong, "error": domain.error}
                | _raw(domain.raw_error)
                for domain in self.begun
            ],
            "resets": self.resets,
            "generated": bool(self.start and self.start.generated),
            "steered": bool(self.steers),
            "batches": self.batches,
            "skipped": self.skipped,
            "dropped": self.dropped,
            "unreadable": self.unreadable,
            "corrections": self.corrections,
            "images_per_second": self.images_per_second,
            "seconds": self._warmup.seconds + self._steady.seconds,
            "peak_bytes": self.pace.peak_bytes if self.pace else None,
        }
