"""What the user should be told about how a run is carried out. The loaders add to it, and the record keeps it."""

from dataclasses import dataclass, field

from msgspec import Struct


class Guess(Struct):
    """Something that the user did not say, and that can change the result."""

    value: str
    reason: str
    flag: str
    """The flag that overrides it."""

    def sentence(self, subject: str) -> str:
        """Return, for example, `image size: 32, as most images have it (--image-size overrides this)`."""
        return f"{subject}: {self.value}, {self.reason} ({self.flag} overrides this)"


@dataclass
class Notes:
    notices: list[str] = field(default_factory=list)
    """Whole sentences. The dashboard shows them as warnings, so they are for what is unusual."""
    guesses: dict[str, Guess] = field(default_factory=dict)
    """By their subject, such as `image size`."""
    corrections: list[str] = field(default_factory=list)
    """The corrections that make this run's result differ from what revision 1 gave for the same input."""

    def notice(self, sentence: str) -> None:
        if sentence not in self.notices:
            self.notices.append(sentence)

    def guess(self, subject: str, value: object, reason: str, flag: str) -> None:
        self.guesses[subject] = Guess(str(value), reason, flag)

    def corrected(self, name: str) -> None:
        """Mark the run, so that `compare` does not pool it with runs from before this correction."""
        if name not in self.corrections:
            self.corrections.append(name)
