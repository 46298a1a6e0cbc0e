"""Words for a protocol."""

from collections import Counter
from collections.abc import Sequence

from datta_engine.comparison.tables import Table
from datta_engine.record.protocol import ORDINARY, Protocol, differing, spell
from datta_tui.text import plural, printable

_ALWAYS = ("dataset", "fingerprint", "continual", "order", "severity", "domains", "samples", "batch_size")


def caption(tables: Sequence[Table]) -> str:
    """What the tables' protocols have in common."""
    protocol, apart = tables[0].protocol, _apart(tables)
    keys = [*_ALWAYS, *(key for key, usual in ORDINARY.items() if protocol[key] != usual)]
    words = {key: _phrase(protocol, key) for key in keys if key not in apart}
    if "fingerprint" in words:
        words["fingerprint"] = f"weights {protocol['weights']}"
    if "batch_size" in words and len(sizes := {run.config["batch_size"] for t in tables for run in t.runs}) == 1:
        words["batch_size"] = f"batch {sizes.pop()}"
    return printable(", ".join(filter(None, words.values())))


def headings(tables: Sequence[Table]) -> list[str]:
    """For each table, what sets it apart from the others."""
    apart = _apart(tables) or ["order"]
    lists = {tuple(table.protocol["domains"]) for table in tables}
    counts_tell = len({len(names) for names in lists}) == len(lists)

    def phrase(protocol: Protocol, key: str) -> str:
        return "+".join(protocol[key]) if key == "domains" and not counts_tell else _phrase(protocol, key)

    return [printable(", ".join(phrase(table.protocol, key) for key in apart)) for table in tables]


def titles(tables: Sequence[Table]) -> list[str]:
    """Each table's whole protocol, numbered if there are several, as the figures' files are."""
    captions = [caption([table]) for table in tables]
    if len(set(captions)) < len(captions):
        captions = [f"{words} ({heading})" for words, heading in zip(captions, headings(tables), strict=True)]
    return [f"Protocol {number}: {words}" if len(tables) > 1 else words for number, words in enumerate(captions, 1)]


def numbered(names: Sequence[str]) -> list[str]:
    """A domain that comes again is `fog (2)`."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        seen[name] += 1
        result.append(printable(name if seen[name] == 1 else f"{name} ({seen[name]})"))
    return result


def _apart(tables: Sequence[Table]) -> list[str]:
    keys = differing([table.protocol for table in tables])
    return list(dict.fromkeys("order" if key == "delta" else key for key in keys))


def _phrase(protocol: Protocol, key: str) -> str:
    value = protocol[key]
    match key:
        case "dataset":
            return str(value)
        case "generated":
            return "generated images" if value else "official images"
        case "continual":
            return "continual" if value else "single-domain"
        case "order":
            return {"dirichlet": f"Dirichlet {protocol['delta']}", "iid": "i.i.d."}.get(value, f"{value} order")
        case "domains":
            return plural(len(value), "domain")
        case "samples" if isinstance(value, int):
            return "up to " * (protocol["schedule"] == "uneven") + f"{plural(value, 'image')} each"
        case "samples":
            return plural(sum(value), "image") if isinstance(value, list) else "all images"
        case "batch_size":
            return f"batch {value}"
        case "rounds":
            return plural(value, "round")
        case "clean_data":
            return "with clean data" if value else "no clean data"
        case "labels":
            return "labelled" if value else "unlabelled"
    return " ".join(spell(protocol, key))
