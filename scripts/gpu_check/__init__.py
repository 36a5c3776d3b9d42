"""Checks Lockstep on this machine's GPUs, and writes one report."""

from pathlib import Path

HOME = Path(__file__).resolve().parent.parent
"""scripts/ in a checkout, or a packed folder."""


class CannotCheckError(Exception):
    """What the user must mend before anything can be checked."""
