"""What `--method` can name: ours, a class in a file, or another package's entry point. Naming one imports nothing."""

from importlib import metadata

from datta_engine.core.errors import suggest
from datta_engine.spec.fields import code_file

METHODS = {
    "datta": "datta:DATTA",
    "source": "source:Source",
    "ttbn": "ttbn:TTBN",
    "tent": "tent:Tent",
    "eata": "eata:EATA",
    "eta": "eata:ETA",
    "sar": "sar:SAR",
    "lame": "lame:LAME",
    "cotta": "cotta:CoTTA",
    "rotta": "rotta:RoTTA",
    "rmt": "rmt:RMT",
    "memo": "memo:MEMO",
    "note": "note:NOTE",
    "delta": "delta:DELTA",
    "bufr": "bufr:BUFR",
    "roid": "roid:ROID",
    "unmix-tns": "unmix:UnMixTNS",
    "datta-a": "ablations:VariantA",
    "datta-b": "ablations:VariantB",
    "datta-c": "ablations:VariantC",
    "datta-d": "ablations:VariantD",
}
"""Each with its module in `methods`, and its class."""
ENTRY_POINTS = "datta_tui.methods"


def is_datta(method: object) -> bool:
    """DA-TTA or one of its ablations."""
    return isinstance(method, str) and method in METHODS and method.startswith("datta")


def exact_method(given: str) -> str:
    """The one spelling of a method that settings keep. A `ValueError` says why there is none."""
    if code := code_file(given):
        return f"{code[0]}:{code[1]}"
    spellings = {name.replace("-", ""): name for name in METHODS}
    if (name := given.lower()).replace("-", "").replace("_", "") in spellings:
        return spellings[name.replace("-", "").replace("_", "")]
    if name in (known := [*METHODS, *plugins()]):
        return name
    raise ValueError(f"there is no such method.{suggest(name, known)} Give one of {', '.join(known)}, or FILE.py:CLASS")


def short_name(method: object) -> str:
    """What to call a method in a table or a path: a file's class goes by its own name."""
    return str(method).rpartition(":")[2]


def plugins() -> dict[str, metadata.EntryPoint]:
    return {point.name.lower(): point for point in metadata.entry_points(group=ENTRY_POINTS)}
