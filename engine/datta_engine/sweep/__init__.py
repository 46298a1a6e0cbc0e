"""A grid of runs: its file, its folder, and how the runs are started here or on Slurm. It imports no PyTorch."""
