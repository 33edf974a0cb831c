"""Errors that a user can fix, and how the command lines report them."""

import difflib
import io
import os
import sys
import warnings
from collections.abc import Callable, Collection


class InputError(ValueError):
    """A file, name or setting is wrong. The message says which, and what to do."""


class DataWarning(UserWarning):
    """The job went on, but in a way that the user should know about."""


class Terminated(KeyboardInterrupt):
    """The process received SIGTERM."""


def require(condition: object, message: str) -> None:
    """Raise an `InputError` with `message` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def warn(message: str) -> None:
    """Give a `DataWarning`, which the command lines print as one line."""
    warnings.warn(message, DataWarning, stacklevel=3)


def require_known(kind: str, name: str, valid: Collection[str]) -> None:
    """Refuse a name that is not in `valid`, offering the nearest ones."""
    if name in valid:
        return
    keys_that_end_so = [key for key in valid if key.endswith(f".{name}")]
    nearest = keys_that_end_so or difflib.get_close_matches(name, list(valid), n=5, cutoff=0.5)
    hint = f"nearest: {', '.join(nearest)}" if nearest else f"choose from: {', '.join(list(valid)[:30])}"
    raise InputError(f"unknown {kind} {name!r}; {hint}")


def exit_code(command: Callable[[], None]) -> int:
    """Run a command, and return its exit code. What a user can fix becomes one line on stderr, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class name may not fit the terminal's encoding
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            command()
        sys.stdout.flush()
    except BrokenPipeError:  # whoever reads the output has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would flush again as it exits
        return 141
    except (InputError, FloatingPointError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except RuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):  # which is how XLA says it
            raise
        advice = "lower --image-size, or add --set train.batch_size=16"
        print(f"error: the accelerator is out of memory; {advice}", file=sys.stderr)
        return 1
    except MemoryError:
        print("error: out of memory; use fewer rows or smaller images", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print("interrupted; repeat the command to go on", file=sys.stderr)
        return 143 if isinstance(stop, Terminated) else 130
    return 0
