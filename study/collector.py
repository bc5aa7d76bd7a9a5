"""Spares the command Python's garbage collector, which would search the libraries' objects in vain."""

import atexit
import gc

_skipping_at_exit = False


def collect_rarely() -> None:
    """Collecting often adds a fifth to the imports, and collecting at exit up to 0.6 s."""
    global _skipping_at_exit
    _skipping_at_exit = True
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def expect_own_code() -> None:
    """Objects made from now on are collected at exit, which flushes the files that a user left open."""
    global _skipping_at_exit
    if _skipping_at_exit:
        _skipping_at_exit = False
        atexit.unregister(gc.freeze)
        gc.freeze()
