"""One attempt at an installation, run as a subprocess.

    python -m harness.rbridge.installer VERSION STALL_SECONDS [PACKAGE ...]

It builds a staging directory and then renames it, so that the installation is atomic.
On failure it prints the cause, and keeps its downloads for the next attempt.
"""

import asyncio
import os
import re
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import rattler
from filelock import FileLock
from rattler.exceptions import GatewayError, InstallerError, SolverError

from harness.rbridge import install

# r-base depends on compilers so that it can build packages. Conda packages are prebuilt, and compilers are large.
_COMPILER = re.compile(r"(gcc|gxx|gfortran|clang|clangxx|binutils|cctools|ld|ld64|sysroot)(_.*)?")


def find_runtime_dependencies(roots: list[str], dependencies: dict[str, list[str]]) -> set[str]:
    """Return `roots` and their transitive `dependencies`, except via compilers, without `-devel` packages."""
    reached: set[str] = set()
    pending = list(roots)
    while pending:
        name = pending.pop()
        # A virtual package, such as __glibc, is not in `dependencies`.
        if name in dependencies and name not in reached and not _COMPILER.fullmatch(name):
            reached.add(name)
            pending += dependencies[name]
    return {name for name in reached if "-devel" not in name}


def _parse_package_name(spec: str) -> str:
    return re.split(r"[\s=<>!~\[]", spec)[0]


class StagingArea:
    """The directory in which an installation is assembled."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.prefix = directory / "prefix"
        self.client = rattler.Client([rattler.networking.RetryMiddleware()])
        self.gateway = rattler.Gateway(cache_dir=directory / "index", client=self.client)
        shutil.rmtree(self.prefix, ignore_errors=True)

    async def solve(self, specs: list[str], base_prefixes: list[Path]) -> list[rattler.RepoDataRecord]:
        """Return the packages to add to `base_prefixes` to satisfy `specs`.

        The last of `base_prefixes` is R's prefix, whose packages are pinned.
        """
        installed = [_read_package_records(directory) for directory in base_prefixes]
        in_use = {record.name.normalized: record for records in reversed(installed) for record in records}
        pinned = installed[-1] if installed else []
        # Packages in earlier layers are requested again, so that they work with whatever this one replaces.
        specs = [*specs, *(name for name in in_use if name.startswith("r-"))]
        solved = await rattler.solve(
            [os.environ.get("R2CHECK_CHANNEL", "conda-forge")],
            specs,
            gateway=self.gateway,
            virtual_packages=rattler.VirtualPackage.detect(),
            locked_packages=[record for record in in_use.values() if record not in pinned],
            pinned_packages=pinned,
        )
        dependencies = {
            record.name.normalized: [_parse_package_name(spec) for spec in record.depends] for record in solved
        }
        needed = find_runtime_dependencies([_parse_package_name(spec) for spec in specs], dependencies)
        present = {record.file_name for record in in_use.values()}
        return [record for record in solved if record.name.normalized in needed and record.file_name not in present]

    async def unpack(self, records: list[rattler.RepoDataRecord], destination: Path) -> None:
        """Install `records` into the staging prefix, with embedded paths set for `destination`."""
        await rattler.install(
            records,
            self.prefix,
            cache_dir=self.directory / "packages",
            client=self.client,
            alternative_target_prefix=destination,
            show_progress=sys.stderr.isatty(),
        )


def _read_package_records(prefix: Path) -> list[rattler.RepoDataRecord]:
    return [rattler.PrefixRecord.from_path(path) for path in (prefix / "conda-meta").glob("*.json")]


async def _install_r(version: str, staging_area: StagingArea) -> None:
    prefix = install.get_r_prefix(version)
    specs = [f"r-base=={version}", f"rpy2=={install.RPY2_VERSIONS[version]}", "python=3.12"]
    await staging_area.unpack(await staging_area.solve(specs, []), prefix)
    # Packages left from an R that was deleted may need other libraries than this one has.
    shutil.rmtree(install.get_cache_path(version, "packages"), ignore_errors=True)
    staging_area.prefix.rename(prefix)


async def _install_packages(version: str, names: list[str], staging_area: StagingArea) -> None:
    """Install the R packages `names` as a new layer, and write an absence marker for each unavailable one."""
    layers = install.list_layers(version)
    base_prefixes = [*layers, install.get_r_prefix(version)]
    specs: list[str] = []
    records = []
    for name in names:
        with suppress(SolverError):
            records = await staging_area.solve([*specs, f"r-{name.lower()}"], base_prefixes)
            specs.append(f"r-{name.lower()}")
    if records:
        layer = install.get_cache_path(version, "packages") / str(int(layers[0].name) + 1 if layers else 1)
        await staging_area.unpack(records, layer)
        _link_libraries(staging_area.prefix, base_prefixes)
        layer.parent.mkdir(exist_ok=True)
        staging_area.prefix.rename(layer)
    for name in install.list_missing_packages(version, names):
        marker = install.get_absence_marker_path(version, name)
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def _link_libraries(layer: Path, base_prefixes: list[Path]) -> None:
    """Symlink the shared libraries of `base_prefixes` into `layer`.

    A package's compiled code looks for shared libraries, such as LAPACK and R itself, in its own prefix.
    """
    for directory in (Path("lib"), Path("lib", "R", "lib")):
        (layer / directory).mkdir(parents=True, exist_ok=True)
        for library in (path for prefix in base_prefixes for path in (prefix / directory).glob("*")):
            with suppress(FileExistsError):
                (layer / directory / library.name).symlink_to(library)


def _exit_immediately(status: int, reason: str = "") -> NoReturn:
    """Print `reason` and exit with `status`, without waiting for rattler's threads."""
    with suppress(OSError):
        print(reason, flush=True)
    os._exit(status)


def _exit_with_parent() -> None:
    """Exit when stdin reaches end of file, which happens when the parent process exits."""
    os.read(0, 1)
    _exit_immediately(1)


def _exit_on_stall(directory: Path, stall_seconds: float) -> None:
    """Exit once the size of `directory` has not changed for `stall_seconds`.

    Rattler's timeout covers an entire request, so it would also cancel a slow download that is progressing.
    """
    previous_size = -1
    while (size := _compute_directory_size(directory)) != previous_size:
        previous_size = size
        time.sleep(stall_seconds)
    _exit_immediately(install.RETRYABLE_EXIT_STATUS, f"no data received for {stall_seconds:g} s")


def _compute_directory_size(directory: Path) -> int:
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_size
    return total


def _run_installation(version: str, stall_seconds: float, names: list[str]) -> None:
    """Install the packages `names`, or R `version` if the list is empty, while holding the cache lock."""
    prefix, directory = install.get_r_prefix(version), install.get_cache_path(version, "partial")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(install.get_cache_path(version, "lock")):
        # The previous holder of the lock may have completed this installation.
        requested = install.list_packages_to_install(version, names)
        if prefix.is_dir() and not requested:
            return
        threading.Thread(target=_exit_on_stall, args=(directory, stall_seconds), daemon=True).start()
        staging_area = StagingArea(directory)
        asyncio.run(_install_packages(version, requested, staging_area) if names else _install_r(version, staging_area))
        shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        _run_installation(sys.argv[1], float(sys.argv[2]), sys.argv[3:])
    except (GatewayError, InstallerError) as error:
        _exit_immediately(install.RETRYABLE_EXIT_STATUS, str(error))
    except Exception as error:
        _exit_immediately(1, str(error))
    _exit_immediately(0)
