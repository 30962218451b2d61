"""Measurement of a process's wall time and peak memory. Linux only."""

import compileall
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import harness

# A checkout may have no bytecode, whereas pip compiles every library that it installs.
compileall.compile_dir(Path(harness.__file__).parent, quiet=1)

R2CHECK = str(Path(sys.executable).with_name("r2check"))


class Measurement(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def measure_process(command: Sequence[str | Path], environment: dict[str, str] | None = None) -> Measurement:
    """Run `command` with the extra variables in `environment`, and return its time, peak memory and output.

    The memory is the largest high-water mark of the process and its children, such as R, polled every 50 ms.
    """
    peak_kilobytes = 0
    has_exited = threading.Event()

    def poll_memory(root_pid: int) -> None:
        nonlocal peak_kilobytes
        while not has_exited.wait(0.05):
            with suppress(OSError, IndexError):
                # psutil's children() reads every process on the machine, which takes time from the one being timed.
                for pid in (root_pid, *Path(f"/proc/{root_pid}/task/{root_pid}/children").read_text().split()):
                    status = Path(f"/proc/{pid}/status").read_text()
                    kilobytes = int(status.split("VmHWM:")[1].split()[0])
                    peak_kilobytes = max(peak_kilobytes, kilobytes)

    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | (environment or {}),
    ) as process:
        threading.Thread(target=poll_memory, args=[process.pid]).start()
        output, errors = process.communicate()
        seconds = time.perf_counter() - start
        has_exited.set()
    if process.returncode:
        raise SystemExit(f"{command[:4]} failed: {errors.decode()[-2000:]}")
    return Measurement(seconds, peak_kilobytes / 1024, output.decode())
