"""Stopping cleanly when a machine is taken away."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lnl_jax.errors import Terminated

SECONDS_TO_REPEAT = 1.0


@contextmanager
def _handled(number: int, handler: Callable[..., object]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # which alone may handle signals
        yield
        return
    previous_handler = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, signal.SIG_DFL if previous_handler is None else previous_handler)


def _is_on_the_way_out() -> bool:
    """Whether the code now running is tidying up after `Terminated`."""
    error = sys.exception()
    while error is not None and not isinstance(error, Terminated):
        error = error.__context__
    return error is not None


class Termination:
    """Turns SIGTERM into `Terminated`, so that a checkpoint being written is finished on the way out."""

    def __init__(self) -> None:
        self._is_put_off = False
        self._was_asked = False

    def _handle(self, *_: object) -> None:
        self._was_asked = True
        self._stop_if_asked()

    def _stop_if_asked(self) -> None:
        if self._was_asked and not self._is_put_off and not _is_on_the_way_out():
            raise Terminated

    def _repeat_until(self, ended: threading.Event) -> None:
        # Python drops an exception that is raised during garbage collection, where JAX runs a callback.
        while not ended.wait(SECONDS_TO_REPEAT):
            if self._was_asked:
                os.kill(os.getpid(), signal.SIGTERM)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Inside this context, SIGTERM raises `Terminated`, and does so again if that is swallowed."""
        ended = threading.Event()
        repeater = threading.Thread(target=self._repeat_until, args=[ended], daemon=True)
        with _handled(signal.SIGTERM, self._handle):
            repeater.start()
            try:
                yield
            finally:
                ended.set()
                repeater.join()
        self._stop_if_asked()

    @contextmanager
    def put_off(self) -> Iterator[None]:
        """A SIGTERM or a Ctrl-C that arrives inside this context is raised only at its end."""
        interrupts = []
        self._is_put_off = True
        try:
            with _handled(signal.SIGINT, lambda *_: interrupts.append(True)):
                yield
        finally:
            self._is_put_off = False
        self._stop_if_asked()
        if interrupts:
            raise KeyboardInterrupt
