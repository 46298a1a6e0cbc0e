"""Continues a run that was stopped. docs/resume.md describes what is kept and what is checked."""
