"""The adaptation methods, one to a file, behind the interface in `base`."""

from datta_engine.methods.base import Method as Method
from datta_engine.methods.datta import DATTA
from datta_engine.methods.source import Source
from datta_engine.methods.tent import Tent
from datta_engine.methods.ttbn import TTBN

METHODS: dict[str, type[Method]] = {"datta": DATTA, "source": Source, "ttbn": TTBN, "tent": Tent}
