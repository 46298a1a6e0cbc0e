"""Chooses among several sets of weights in one file, such as plain and EMA weights, or a teacher and a student."""

import re
from pathlib import Path

from torch import Tensor

from datta_engine.core.errors import InputError, some, suggest
from datta_engine.core.notes import Notes
from datta_engine.models.checkpoints.matching import Matcher, WeightSet

_USUAL = ("state_dict", "model", "model_state_dict", "net", "last", "model_state", "network")
"""Where training scripts keep the model itself. The first that a file has is taken."""
_AVERAGED = re.compile(r"(?<![a-z])(ema|swa|avg)|(ema|swa)(?![a-z])|averag|shadow", re.IGNORECASE)


def choose_set(sets: list[WeightSet], matcher: Matcher, wanted: str | None, path: Path, notes: Notes) -> WeightSet:
    """Return the set that `--checkpoint-key` names, or else the plain model's. Refuse to choose between equals."""
    if wanted:
        return _named(sets, wanted, path)
    plain = [one for one in sets if not _AVERAGED.search(one.name)] or sets
    usual = [one for one in plain if set(one.prefix) <= set(_USUAL)]
    chosen = min(usual, key=lambda one: [_USUAL.index(part) for part in one.prefix]) if usual else plain[0]
    others = [one for one in sets if one is not chosen and not _same_values(one, chosen, matcher)]
    if not usual and any(one in plain for one in others):
        raise InputError(
            f"{path} holds several sets of weights that fit the model: {some([one.name for one in sets], 10)}. "
            f"Choose one, as in --checkpoint-key {chosen.name}."
        )
    if others:
        names = some([one.name for one in others])
        kind = " (averaged, as by EMA or SWA)" if all(_AVERAGED.search(one.name) for one in others) else ""
        notes.guess("weights", chosen.name, f"though the checkpoint also has {names}{kind}", "--checkpoint-key")
    elif _AVERAGED.search(chosen.name):
        notes.guess("weights", chosen.name, "the only set in the checkpoint that fits the model", "--checkpoint-key")
    return chosen


def _named(sets: list[WeightSet], wanted: str, path: Path) -> WeightSet:
    """Any part of a name will do if only one set has it, so `ema` finds `state_dict_ema`."""
    text = ".".join(part for part in wanted.lower().split(".") if part not in ("", "module", "_orig_mod"))
    names = [one.name for one in sets]
    exact = [one for one in sets if one.name.lower() == text]
    whole_parts = [one for one in sets if f".{text}." in f".{one.name.lower()}."]
    found = exact or whole_parts or [one for one in sets if text in one.name.lower()]
    if len(found) != 1:
        raise InputError(
            f"--checkpoint-key {wanted} names {'several' if found else 'none'} of the sets of weights in {path} that "
            f"fit the model.{'' if found else suggest(wanted, names)} They are: {some(names, 10)}."
        )
    return found[0]


def _same_values(first: WeightSet, second: WeightSet, matcher: Matcher) -> bool:
    keys = first.found.keys() & second.found.keys() & set(matcher.needed)
    pairs = ([matcher.stored[one.found[key]].value for one in (first, second)] for key in keys)
    return all(a is b or (a.dtype == b.dtype and a.equal(b)) for a, b in pairs if isinstance(a, Tensor))
