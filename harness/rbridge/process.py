"""The lifecycle of R worker processes: startup, messaging, pooling and termination."""

import atexit
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.common.errors import InputError, R2CheckError, RUnavailableError
from harness.common.paths import R_SCRIPTS_DIRECTORY
from harness.rbridge.install import RPY2_VERSIONS, ensure_r, get_r_prefix

_START_TIMEOUT_SECONDS = 120
DEFAULT_TIMEOUT = 600.0
PYTHON_CORE_COUNT = max((os.cpu_count() or 1) - 1, 1)  # one core is reserved for R
UTF8_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_R_ENVIRONMENT = {
    # rpy2 runs Rscript as it starts, and that would load a .Rprofile in the working directory.
    "R_PROFILE_USER": os.devnull,
    "R_ENVIRON_USER": os.devnull,
    "R_DEFAULT_PACKAGES": "utils",
    "R_ENABLE_JIT": "0",
    "LC_ALL": UTF8_LOCALE,
    "LANGUAGE": "en",
    "TZ": "UTC",
    # lm() gains nothing from BLAS threads, and they would compete with those of the Python engines.
    "OPENBLAS_NUM_THREADS": "1",
    # Huge pages, where Linux offers them: on a large table R spends half its time in page faults.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


class WorkerLostError(R2CheckError):
    """The R process exited or timed out, and has been killed."""


def check_r_version(r: str) -> None:
    """Raise an R2CheckError unless `r` is "system" or a pinned version, and the platform can run R."""
    if sys.platform == "win32":
        raise RUnavailableError("live R needs Linux or macOS; on Windows use WSL, or `--r recorded`")
    if r != "system" and r not in RPY2_VERSIONS:
        raise InputError(f"no R called {r!r}; choose one of {', '.join(RPY2_VERSIONS)}, system or recorded")


def check_timeout(seconds: float) -> None:
    """Raise InputError unless `seconds` is positive and below 1e9."""
    if not 0 < seconds < 1e9:
        raise InputError("the timeout must be a positive number of seconds")


class Worker:
    """One R process. The constructor returns immediately, and R starts in the background."""

    def __init__(self, r: str) -> None:
        check_r_version(r)
        if r == "system":
            python = [sys.executable, "-P"]
            environment = dict(os.environ)
        else:
            prefix = ensure_r(r)
            python = [str(prefix / "bin" / "python"), "-I"]
            environment = {"PATH": f"{prefix / 'bin'}:{os.defpath}", "R_HOME": str(prefix / "lib" / "R")}
        self.r = r
        self._socket, child_socket = socket.socketpair()
        self._stream = self._socket.makefile("rwb", buffering=1 << 16)
        with child_socket:
            try:
                self.process = subprocess.Popen(
                    [*python, Path(__file__).with_name("worker.py"), str(child_socket.fileno()), R_SCRIPTS_DIRECTORY],
                    env=environment | _R_ENVIRONMENT,
                    pass_fds=[child_socket.fileno()],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            except OSError as error:
                raise self._make_start_error(str(error)) from None
        _live_workers.add(self)

    def _make_start_error(self, reason: str) -> RUnavailableError:
        reason = " ".join(reason.split())
        return RUnavailableError(f"R ({self.r}) did not start: {reason}", hint=f"run `r2check doctor --r {self.r}`")

    @cached_property
    def versions(self) -> dict[str, str]:
        """The versions of R and rpy2. This waits until R has started."""
        try:
            handshake: dict[str, str] = self.receive(_START_TIMEOUT_SECONDS)
        except WorkerLostError as error:
            raise self._make_start_error(str(error)) from None
        if "error" in handshake:
            self.kill()
            raise self._make_start_error(handshake["error"])
        return handshake

    def send(self, *request: Any) -> None:
        """Send `request`, a command name followed by its arguments, after waiting for R to start."""
        _ = self.versions
        # If R has exited, the next receive() raises the error.
        with suppress(OSError, ValueError):
            self._socket.settimeout(_START_TIMEOUT_SECONDS)
            pickle.dump(request, self._stream, protocol=5)
            self._stream.flush()

    def receive(self, timeout: float) -> Any:
        """Return the next reply. Raise WorkerLostError if R exits or does not reply within `timeout` seconds."""
        try:
            if self._socket.gettimeout() != timeout:  # settimeout() releases and reacquires the GIL
                self._socket.settimeout(timeout)
            return pickle.load(self._stream)
        except TimeoutError:
            self.kill()
            raise WorkerLostError(f"R gave no answer in {timeout:g} s and was stopped (--timeout)") from None
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.kill()
            status = self.process.returncode
            cause = f"by signal {-status}" if status < 0 else f"with status {status}"
            raise WorkerLostError(f"R ended {cause}; it may have crashed or run out of memory") from None

    def interrupt(self) -> None:
        """Kill R's process group from any thread. A thread blocked in `receive` then wakes and closes the streams."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def kill(self) -> None:
        """Kill R and close its streams."""
        self.interrupt()
        _live_workers.discard(self)
        for stream in (self.process.stdin, self._stream, self._socket):
            with suppress(OSError):
                if stream:
                    stream.close()


_live_workers: set[Worker] = set()
_idle_workers: defaultdict[str, list[Worker]] = defaultdict(list)


def acquire_worker(r: str) -> Worker:
    """Return an idle worker for the R version `r`, or a new one, for the exclusive use of the calling thread."""
    with suppress(IndexError):
        while (worker := _idle_workers[r].pop()).process.poll() is not None:
            worker.kill()
        return worker
    return Worker(r)


def start_worker_early(r: str) -> None:
    """Start a worker for `r` if that needs no download, so that R starts while the data is loaded."""
    if r == "system" or (r in RPY2_VERSIONS and get_r_prefix(r).is_dir()):
        release_worker(acquire_worker(r))


def release_worker(worker: Worker) -> None:
    """Return `worker` to the pool of idle workers."""
    _idle_workers[worker.r].append(worker)


@atexit.register
def kill_all_workers() -> None:
    """Kill every worker that this process started, whether idle or in use."""
    for worker in list(_live_workers):
        worker.kill()


def _detach_workers_after_fork() -> None:
    """Drop the parent's workers in a forked child, which must neither use them nor keep them alive."""
    _idle_workers.clear()
    for worker in _live_workers:
        if worker.process.stdin:
            worker.process.stdin.close()
    _live_workers.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_detach_workers_after_fork)
