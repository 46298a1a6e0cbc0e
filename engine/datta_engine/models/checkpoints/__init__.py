"""Loads a file's weights into a model, and runs no code from the file."""

from datta_engine.models.checkpoints.checkpoint import Checkpoint

__all__ = ["Checkpoint"]
