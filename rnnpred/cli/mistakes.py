"""A user's mistake, or Ctrl-C, becomes one line on standard error and a non-zero exit status."""

import _thread
import io
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from tqdm import tqdm

from rnnpred.data.layout import InputWarning

MISTAKES = (ValueError, OSError)
_INTERRUPTED = 130


def report(error: Exception) -> None:
    """Print the file and the cause."""
    message = str(error)
    if isinstance(error, OSError) and error.filename is not None:
        message = f"{error.filename}: {error.strerror}"
    print("rnnpred:", *message.splitlines(), file=sys.stderr)


def guarded(command: Callable[[], int | None]) -> int:
    """Run a command, and return its exit status."""
    _configure_streams()
    try:
        with _printing_input_warnings():
            status = command() or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except MISTAKES as error:
        report(error)
        return 1
    except KeyboardInterrupt:
        print("rnnpred: interrupted", file=sys.stderr)
        return _INTERRUPTED


def as_program(command: Callable[[], int]) -> NoReturn:
    """Run a command under `guarded`, as the whole of this process."""
    usual = sys.unraisablehook

    def on_lost(lost: Any) -> None:
        # JAX hooks into the garbage collector, where Python drops a Ctrl-C. So send it again.
        if isinstance(lost.exc_value, KeyboardInterrupt):
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            usual(lost)

    sys.unraisablehook = on_lost
    try:
        status = guarded(command)
    finally:
        sys.unraisablehook = usual
    if status == _INTERRUPTED:  # XLA may be compiling, and would crash in an orderly shutdown
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def _configure_streams() -> None:
    """Write UTF-8 to a file or pipe, where Windows would use a code page that lacks IPA."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


@contextmanager
def _printing_input_warnings() -> Iterator[None]:
    """Print each distinct `InputWarning` as one line, without its source location."""
    show_default, printed = warnings.showwarning, set()

    def show_warning(message: Any, category: type[Warning], *location: Any) -> None:
        if not issubclass(category, InputWarning):
            show_default(message, category, *location)
        elif str(message) not in printed:
            printed.add(str(message))
            tqdm.write(f"rnnpred: {message}", sys.stderr)

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = show_warning
        yield
