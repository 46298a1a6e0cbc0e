"""Builds a run from its settings, carries it out, records it, and resumes it."""
