"""The parts of the screen. Each paints one aspect of the scene."""
