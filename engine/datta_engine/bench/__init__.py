"""`datta-tui bench`: the backends against each other, and against what the convolutions alone cost."""
