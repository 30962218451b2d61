"""Install a pinned R, and R packages for it, from conda-forge into the user's cache, once.

The cache holds, for each version of R:

    r-4.5.3/                 R and rpy2. It never changes.
    r-4.5.3.packages/1/, 2/  layers: the R packages that one installation added. They never change either.
    r-4.5.3.packages/absent/ an empty file for each package that was recently absent from conda-forge
    r-4.5.3.partial/         the downloads of an installation that has not finished
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from harness.common.errors import RUnavailableError

RPY2_VERSIONS = {"4.5.3": "3.6.8", "4.4.3": "3.6.6", "4.3.3": "3.5.11"}
DEFAULT_R = "4.5.3"
MAX_ATTEMPTS = 3
STALL_SECONDS = 60.0
ABSENCE_TTL_SECONDS = 24 * 3600  # how long a package's absence from conda-forge is cached
RETRYABLE_EXIT_STATUS = 75  # an exit status, EX_TEMPFAIL in sysexits.h
LIBRARY_SUBDIRECTORY = Path("lib", "R", "library")
_PACKAGE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9.]*[A-Za-z0-9]")


@dataclass(frozen=True)
class Packages:
    """The result of `ensure_packages`."""

    libraries: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()


def get_r_prefix(version: str) -> Path:
    """Return the installation directory of the pinned R `version`. It exists only once installation is complete."""
    return Path(os.environ.get("R2CHECK_CACHE") or user_cache_path("r2check")).resolve() / f"r-{version}"


def get_cache_path(version: str, suffix: str) -> Path:
    """Return the path `r-VERSION.SUFFIX` in the cache directory, for `version` and `suffix`."""
    return get_r_prefix(version).with_name(f"r-{version}.{suffix}")


def list_layers(version: str) -> list[Path]:
    """Return the package layer directories of R `version`, newest first."""
    return sorted(get_cache_path(version, "packages").glob("[0-9]*"), key=lambda layer: int(layer.name), reverse=True)


def ensure_r(version: str) -> Path:
    """Return the installation directory of the pinned R `version`, installing it first if necessary."""
    prefix = get_r_prefix(version)
    if prefix.is_dir():
        return prefix
    if re.search(r"[\s'\"$&;()]", str(prefix)):
        raise RUnavailableError(f"R cannot run from {prefix}; set R2CHECK_CACHE to a path without spaces or quotes")
    print(
        f"Installing R {version} and rpy2 {RPY2_VERSIONS[version]} from conda-forge into {prefix} "
        "(once; about 130 MB to download, 500 MB on disk)",
        file=sys.stderr,
    )
    if reason := _run_installer(version, []):
        raise RUnavailableError(
            f"could not install R {version}: {reason}",
            hint="the next run reuses the completed downloads. Without a network, use your own R with "
            "`--r system`, or replay the golden fixtures with `--r recorded`",
        )
    return prefix


def ensure_packages(r: str, names: Iterable[str]) -> Packages:
    """Install the packages in `names` that the pinned R version `r` lacks, and return their library paths.

    Nothing is installed if `r` is "system". Raises RUnavailableError if conda-forge cannot be reached.
    """
    if r == "system":
        return Packages()
    ensure_r(r)
    names = sorted(set(names))
    if requested := list_packages_to_install(r, names):
        print(
            f"Installing {', '.join(requested)} for R {r} from conda-forge into {get_cache_path(r, 'packages')} (once)",
            file=sys.stderr,
        )
        if reason := _run_installer(r, requested):
            raise RUnavailableError(
                f"could not install {', '.join(requested)} for R {r}: {reason}",
                hint="try again, or use your own R and its packages with `--r system`",
            )
        if absent := list_missing_packages(r, requested):
            print(f"conda-forge has no {', '.join(absent)} for R {r}", file=sys.stderr)
    return Packages(
        tuple(str(layer / LIBRARY_SUBDIRECTORY) for layer in list_layers(r)), tuple(list_missing_packages(r, names))
    )


def list_missing_packages(version: str, names: list[str]) -> list[str]:
    """Return the `names` that are installed neither in R `version` nor in one of its layers."""
    prefixes = [get_r_prefix(version), *list_layers(version)]
    installed = {package.name for prefix in prefixes for package in (prefix / LIBRARY_SUBDIRECTORY).glob("*")}
    return [name for name in names if name not in installed]


def get_absence_marker_path(version: str, name: str) -> Path:
    """Return the path of the file that records that conda-forge has no package `name` for R `version`."""
    # Hex-encoded, because "mass" and "MASS" would collide on a case-insensitive file system such as macOS's.
    return get_cache_path(version, "packages") / "absent" / name.encode().hex()


def list_packages_to_install(version: str, names: list[str]) -> list[str]:
    """Return the valid package `names` that R `version` lacks, except those recently absent from conda-forge."""

    def is_recently_absent(name: str) -> bool:
        marker = get_absence_marker_path(version, name)
        return marker.exists() and time.time() - marker.stat().st_mtime < ABSENCE_TTL_SECONDS

    return [
        name
        for name in list_missing_packages(version, names)
        if _PACKAGE_NAME.fullmatch(name) and not is_recently_absent(name)
    ]


def _run_installer(version: str, packages: list[str]) -> str:
    """Install `packages`, or R `version` itself if the list is empty. Return the error message, or "" on success."""
    # Use a subprocess: rattler needs an event loop, a notebook already has one running,
    # and a stalled download can be cancelled only by ending the process.
    command = [sys.executable, "-P", "-m", "harness.rbridge.installer", version, str(STALL_SECONDS), *packages]
    for attempt in range(1, MAX_ATTEMPTS + 1):
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as installer:
            assert installer.stdout
            output = installer.stdout.read()
            installer.wait()
        if installer.returncode == 0:
            return ""
        reason = " ".join(output.split()) or f"the installer ended with status {installer.returncode}"
        if installer.returncode != RETRYABLE_EXIT_STATUS or attempt == MAX_ATTEMPTS:
            break
        print(f"Trying again: {reason}", file=sys.stderr)
    return reason
