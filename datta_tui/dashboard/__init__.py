"""The Textual dashboard. It reads run records and never imports PyTorch."""

import os

# Textual holds a repaint back until its next frame. It reads this as it is imported.
os.environ.setdefault("TEXTUAL_FPS", "500")
