"""The settings of an experiment, their presets, and what each method declares. It imports no PyTorch."""
