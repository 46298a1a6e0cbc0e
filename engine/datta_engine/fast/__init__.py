"""The fast backend: the same methods with fused kernels, flat parameters and CUDA graphs. See docs/speed.md."""
