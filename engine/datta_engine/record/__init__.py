"""The events of a run, the directory that stores them, and the scores computed from them. It imports no PyTorch."""
