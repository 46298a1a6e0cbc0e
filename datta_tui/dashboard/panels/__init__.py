"""The widgets. Each paints one aspect of the scene."""
