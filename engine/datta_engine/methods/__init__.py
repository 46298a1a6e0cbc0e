"""The adaptation methods, one file each, behind the interface in `base`. `spec/methods/` declares them."""

from datta_engine.methods.base import Method as Method
