"""The Textual dashboard. It reads run records and never imports PyTorch."""
