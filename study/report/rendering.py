"""Many figures as PNG and PDF at once, with a core for each format."""

import gc
import os
import signal
import sys
import time
import warnings
from collections.abc import Sequence
from multiprocessing import Pipe

from matplotlib.figure import Figure

from study.report.style import render


def render_all(figures: Sequence[Figure]) -> list[dict[str, bytes]]:
    """Each figure's bytes by kind. Call it inside `styled`.

    A fork makes the PDFs, since a new process would take as long to load Matplotlib as to draw them. It runs
    nothing but Matplotlib. If it does not deliver in good time, they are made here.
    """
    if sys.platform != "linux" or len(figures) < 2:
        return [{kind: render(figure, kind) for kind in ("png", "pdf")} for figure in figures]
    receiver, sender = Pipe(duplex=False)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            # The parent's garbage may own threads and handles that a fork does not have.
            gc.disable()
            receiver.close()
            sender.send([render(figure, "pdf") for figure in figures])
        finally:
            os._exit(0)
    try:
        sender.close()
        started = time.monotonic()
        pngs = [render(figure, "png") for figure in figures]
        try:
            pdfs = receiver.recv() if receiver.poll(5 + 2 * (time.monotonic() - started)) else None
        except (EOFError, OSError):
            pdfs = None
    finally:
        receiver.close()
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    pdfs = pdfs or [render(figure, "pdf") for figure in figures]
    return [{"png": png, "pdf": pdf} for png, pdf in zip(pngs, pdfs, strict=True)]
