"""Run the user's program so that neither it, nor its children, nor its temporary directory outlives this process."""

import os
import shutil
import signal
import subprocess
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# This process holds the shell's stdin open. When it closes, for any reason, the background job cleans up.
# Descriptor 9 is a pipe on which the capture code reports why it cannot write its log.
_WATCHDOG_SCRIPT = """
exec 3<&0 </dev/null 9>&2 2>/dev/null
{ read -r _ <&3; kill -s KILL $$; rm -rf "$0"; kill -s KILL 0; } &
exec "$@" 3<&-
"""
_POLL_INTERVAL_SECONDS = 0.005


@dataclass(frozen=True)
class ProcessExit:
    status: int  # the exit status, or minus the signal number
    is_timed_out: bool
    timeout_seconds: float


class SupervisedProcess:
    """A program with no input, whose output goes to `stdout`. `close` kills it and removes `directory`."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], directory: Path, stdout: int = subprocess.DEVNULL
    ) -> None:
        self.directory = directory
        self._start_time = time.monotonic()
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT, directory, *command],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self.close = weakref.finalize(self, _release_resources, self._process, directory, os.getpid())

    def wait_for_exit(
        self,
        timeout_seconds: float,
        interrupt_signal: signal.Signals,
        grace_seconds: float,
        on_poll: Callable[[], float] = lambda: 0,
    ) -> ProcessExit:
        """Return how the program exited, after killing any process that it left. `directory` is kept.

        `timeout_seconds` after its start, it gets `interrupt_signal`, and `grace_seconds` to report its location.
        `on_poll` is called repeatedly while it runs, and returns a number of seconds by which to extend the timeout.
        """
        deadline = self._start_time + timeout_seconds
        is_timed_out = False
        while self._process.poll() is None:
            deadline += on_poll()
            if time.monotonic() > deadline:
                is_timed_out = True
                self._process.send_signal(interrupt_signal)
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(grace_seconds)
                break
            time.sleep(_POLL_INTERVAL_SECONDS)
        _kill_process_group(self._process)
        return ProcessExit(self._process.returncode, is_timed_out, timeout_seconds)

    def read_capture_error(self) -> str:
        """Return the first line that was written to descriptor 9, or an empty string. This does not block."""
        assert self._process.stderr
        os.set_blocking(self._process.stderr.fileno(), False)
        return self._process.stderr.readline().decode(errors="replace").strip()


def _kill_process_group(process: subprocess.Popen[bytes]) -> None:
    if process.stdin and not process.stdin.closed:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdin.close()


def _release_resources(process: subprocess.Popen[bytes], directory: Path, owner_process_id: int) -> None:
    # A fork of this process inherits the finalizer, and must not run it.
    if os.getpid() == owner_process_id:
        _kill_process_group(process)
        assert process.stderr
        process.stderr.close()
        shutil.rmtree(directory, ignore_errors=True)
