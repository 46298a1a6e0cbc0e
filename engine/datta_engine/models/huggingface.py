"""Hugging Face image classifiers, with the preprocessing and class names that `transformers.pipeline` would use."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn

from datta_engine.core.errors import InputError, describe, some
from datta_engine.core.notes import Notes
from datta_engine.models.checkpoints import Checkpoint
from datta_engine.models.loaded import LoadedModel, Normalized
from datta_engine.models.processors import measure_processor

_NO_CODE = {"trust_remote_code": False}
"""Left unset, transformers would ask at the terminal whether to run a repository's own code."""


def from_huggingface(name: str, checkpoint: Checkpoint | None, notes: Notes) -> LoadedModel:
    """`name` is a repository on the hub, or the absolute path of a folder that `save_pretrained` wrote."""
    if not find_spec("transformers"):
        raise InputError("--model hf:NAME needs transformers. Install it with: pip install transformers")
    if Path(name).is_absolute() and not os.path.isfile(Path(name, "config.json")):  # noqa: PTH113
        raise InputError(f"There is no config.json in {name}. Give hf: the folder that save_pretrained wrote.")
    with _quiet():
        import transformers

        with _loading(name, "Check the name and the connection, or download the model and give hf:FOLDER."):
            config = transformers.AutoConfig.from_pretrained(name, **_NO_CODE)
        if type(config) not in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
            raise InputError(f"hf:{name} is a {config.model_type} model, not an image classifier. Check --model.")
        with _loading(name, "It needs a preprocessor_config.json, which the image processor's save_pretrained writes."):
            processor = transformers.AutoImageProcessor.from_pretrained(name, **_NO_CODE)
            inputs = measure_processor(processor, f"hf:{name}", notes)
        with _loading(name, "Check that its weights are there and whole."):
            network = _fine_tuned(config, checkpoint) if checkpoint else _pretrained(name)
    labels = [str(label) for _, label in sorted(vars(network)["config"].id2label.items())]
    return LoadedModel(
        Normalized(network, inputs.mean, inputs.std, inputs.bgr),
        f"hf:{name}",
        inputs.preprocessing.side,
        preprocessing=inputs.preprocessing,
        classes=None if labels == [f"LABEL_{index}" for index in range(len(labels))] else labels,
    )


def _pretrained(name: str) -> nn.Module:
    from transformers import AutoModelForImageClassification

    network, report = AutoModelForImageClassification.from_pretrained(
        name, dtype=torch.float32, weights_only=True, output_loading_info=True, **_NO_CODE
    )
    # transformers fills missing layers with random numbers, and only logs that.
    if missing := sorted(key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")):
        raise InputError(f"hf:{name} has no weights for {some(missing)}. Give a model that is trained to classify.")
    if broken := [key for key, values in network.state_dict().items() if values.isnan().any()]:
        raise InputError(f"hf:{name} holds NaN in {some(broken)}, as when training diverges. Give an earlier one.")
    return network


def _fine_tuned(config: Any, checkpoint: Checkpoint) -> nn.Module:
    from transformers import AutoModelForImageClassification

    def make(outputs: int) -> nn.Module:
        sized = copy.deepcopy(config)
        if outputs != config.num_labels:
            sized.num_labels = outputs  # which also replaces the class names by LABEL_0, LABEL_1 and so on
        return AutoModelForImageClassification.from_config(sized, dtype=torch.float32, **_NO_CODE)

    checkpoint.convert = _translate
    return checkpoint.build(make)


def _translate(state: dict[str, Any], model: Any) -> dict[str, Any]:
    """transformers 5 renames some layers as it loads them, and `save_pretrained` writes the old names."""
    config = copy.deepcopy(model.config)
    config.num_labels = next(len(value) for key, value in reversed(state.items()) if "classifier" in key)
    with torch.random.fork_rng([]):
        loaded, report = type(model).from_pretrained(None, config=config, state_dict=state, output_loading_info=True)
    kept = {key: value for key, value in loaded.state_dict().items() if key not in report["missing_keys"]}
    return kept | {key: state.get(key, torch.empty(0)) for key in report["unexpected_keys"]}


@contextmanager
def _loading(name: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # transformers and the hub's client raise many kinds
        if "trust_remote_code" in str(error):
            raise InputError(
                f"hf:{name} needs its repository's own code, which is never run. If you trust it, load the model in "
                "a function of yours and give --model FILE.py:FUNCTION."
            ) from None
        raise InputError(f"Could not load hf:{name} ({describe(error)[:200]}). {remedy}") from None


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep transformers' progress bars and logs off the dashboard."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
