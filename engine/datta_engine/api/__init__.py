"""The public way to adapt a model from Python. docs/python.md describes it."""
