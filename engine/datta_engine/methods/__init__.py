"""The adaptation methods, one to a file, behind the interface in `base`. `registry` lists them."""

from datta_engine.methods.base import Method as Method
