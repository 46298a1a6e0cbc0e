"""The model zoo and checkpoints."""
