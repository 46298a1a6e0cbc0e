"""The network as methods see it, and the layers, losses and optimizer that methods share."""
