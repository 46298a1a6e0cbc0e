"""Stages act before or after the step of any method. Each is one file."""
