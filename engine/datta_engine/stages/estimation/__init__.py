"""The parts of `--estimate`. `stages/estimate.py` joins them, and docs/estimate.md explains the idea."""
