"""Tests of the installer against a loopback conda mirror that can fail, truncate or stall a response."""

import hashlib
import io
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from harness.common.errors import RUnavailableError
from harness.rbridge import install
from harness.rbridge.install import DEFAULT_R, RPY2_VERSIONS, Packages, ensure_packages, ensure_r
from harness.rbridge.installer import find_runtime_dependencies

INDEX = "repodata.json"
R_BASE = f"r-base-{DEFAULT_R}-0.tar.bz2"


class Mirror(ThreadingHTTPServer):
    """A conda channel. `faults[file]` lists the faults to inject into the next requests for that file."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MirrorRequestHandler)
        self.files, self.records = {}, {}
        self.faults, self.requests = defaultdict(list), Counter()
        self.closing = threading.Event()

    def add_package(self, name, version, files, depends=()):
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": list(depends)}
        index |= {"subdir": "noarch", "noarch": "generic"}
        paths = [{"_path": path, "path_type": "hardlink"} for path in files]
        info = {"info/index.json": index, "info/paths.json": {"paths_version": 1, "paths": paths}}
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:bz2", compresslevel=1) as tar:
            for path, content in ({path: json.dumps(value).encode() for path, value in info.items()} | files).items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        file, body = f"{name}-{version}-0.tar.bz2", archive.getvalue()
        self.records[file] = index | {"sha256": hashlib.sha256(body).hexdigest(), "size": len(body)}
        self.files[file] = body
        self.files[INDEX] = json.dumps({"packages": self.records}).encode()

    def add_r_package(self, name, version="1", depends=()):
        files = {f"lib/R/library/{name}/DESCRIPTION": version.encode()}
        self.add_package(f"r-{name.lower()}", version, files, ["r-base", *depends])


class MirrorRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror, file = self.server, self.path.removeprefix("/noarch/")
        if file not in mirror.files:
            return self.send_error(404)
        mirror.requests[file] += 1
        fault = mirror.faults[file].pop(0) if mirror.faults[file] else None
        if isinstance(fault, int):
            return self.send_error(fault)
        if fault == "silent":
            return mirror.closing.wait()
        body = mirror.files[file]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        chunk_size = len(body) // 10 + 1
        for part in range(5 if fault in ("truncate", "stall") else 10):
            self.wfile.write(body[part * chunk_size : (part + 1) * chunk_size])
            time.sleep(0.3 if fault == "slow" else 0)
        if fault == "stall":
            mirror.closing.wait()

    def do_HEAD(self):
        self.send_error(404)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with Mirror() as server:
        files = {"bin/R": random.Random(0).randbytes(1_000_000), "lib/R/library/stats/DESCRIPTION": b""}
        server.add_package("r-base", DEFAULT_R, files, ["clang_osx-64", "libblas >=3"])
        server.add_package("clang_osx-64", "18", {"bin/clang": b""})
        server.add_package("libblas", "3", {"lib/libblas.so": b"3"})
        server.add_package("rpy2", RPY2_VERSIONS[DEFAULT_R], {"rpy2": b""})
        server.add_package("python", "3.12.0", {"bin/python": b""})
        server.add_r_package("zoo")
        server.add_r_package("sandwich", depends=["r-zoo"])
        server.add_r_package("MASS")
        monkeypatch.setenv("R2CHECK_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("R2CHECK_CHANNEL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def read_directory_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def get_package_version(packages, name):
    """Return the version of the package `name` that R would load from `packages.libraries`."""
    paths = (f"{library}/{name}/DESCRIPTION" for library in packages.libraries)
    return next(Path(path).read_text() for path in paths if Path(path).exists())


@pytest.mark.parametrize("file", [INDEX, R_BASE], ids=["index", "package"])
@pytest.mark.parametrize("fault", [503, "truncate", "stall", "silent"])
def test_install_retries_after_a_transient_fault(mirror, monkeypatch, file, fault):
    monkeypatch.setattr(install, "STALL_SECONDS", 1 if fault in ("stall", "silent") else 60)
    mirror.faults[file] = [fault]
    prefix = ensure_r(DEFAULT_R)
    assert mirror.requests[file] >= 2
    assert (prefix / "bin/R").read_bytes() == random.Random(0).randbytes(1_000_000)
    assert not (prefix / "bin/clang").exists()
    assert {path.name for path in prefix.parent.iterdir()} == {prefix.name, f"{prefix.name}.lock"}


def test_slow_download_is_not_treated_as_stalled(mirror, monkeypatch):
    monkeypatch.setattr(install, "STALL_SECONDS", 1.5)
    mirror.faults[R_BASE] = ["slow"]
    ensure_r(DEFAULT_R)
    assert mirror.requests[R_BASE] == 1


def test_persistent_stall_fails_and_the_next_run_reuses_downloads(mirror, monkeypatch):
    monkeypatch.setattr(install, "STALL_SECONDS", 1)
    monkeypatch.setattr(install, "MAX_ATTEMPTS", 2)
    mirror.faults[R_BASE] = ["stall"] * 2
    with pytest.raises(RUnavailableError, match="no data received for 1 s"):
        ensure_r(DEFAULT_R)
    assert not install.get_r_prefix(DEFAULT_R).exists()
    assert (ensure_r(DEFAULT_R) / "lib/libblas.so").exists()
    assert (mirror.requests[R_BASE], mirror.requests["libblas-3-0.tar.bz2"]) == (3, 1)


def test_installer_exits_with_its_parent(mirror):
    mirror.faults[R_BASE] = ["stall"]
    code = f"from harness.rbridge.install import ensure_r; ensure_r({DEFAULT_R!r})"
    with psutil.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as parent:
        while not mirror.requests[R_BASE] and parent.poll() is None:
            time.sleep(0.02)
        assert parent.children()
        parent.kill()
        parent.communicate(timeout=20)  # the installer shares this stderr, which closes when both have ended
    assert ensure_r(DEFAULT_R).is_dir()


def test_runtime_dependencies_exclude_compilers():
    """The structure of r-base's dependencies on macOS and on Linux."""
    depends = {
        "r-base": ["clang_osx-64", "clangxx_osx-64", "gfortran_osx-64", "gcc_linux-64", "libcxx", "llvm-openmp"],
        "clang_osx-64": ["cctools_osx-64", "compiler-rt", "libllvm18", "libcxx"],
        "gfortran_osx-64": ["isl", "libgfortran5"],
        "libopenblas": ["libgfortran5", "libgcc", "__osx"],
        "python": ["ld_impl_linux-64", "liblzma-devel"],
        "liblzma-devel": ["liblzma"],
    }
    depends = {name: [] for names in depends.values() for name in names if name != "__osx"} | depends
    libraries = {"libcxx", "llvm-openmp", "libgfortran5", "libgcc", "liblzma"}
    roots = ["r-base", "libopenblas", "python"]
    assert find_runtime_dependencies(roots, depends) == {*roots, *libraries}


def test_packages_are_installed_once_without_modifying_the_r_prefix(mirror, capfd):
    prefix = ensure_r(DEFAULT_R)
    before = read_directory_contents(prefix)
    capfd.readouterr()
    names = ["sandwich", "stats", "nowhere", "not a name"]
    packages = ensure_packages(DEFAULT_R, names)
    assert packages.absent == ("not a name", "nowhere")
    assert (get_package_version(packages, "sandwich"), get_package_version(packages, "zoo")) == ("1", "1")
    assert (install.list_layers(DEFAULT_R)[0] / "lib/libblas.so").read_bytes() == b"3"
    assert (read_directory_contents(prefix), mirror.requests[R_BASE]) == (before, 1)
    assert "Installing nowhere, sandwich for R" in capfd.readouterr().err

    mirror.requests.clear()
    assert ensure_packages(DEFAULT_R, [*names, "zoo"]) == packages
    assert (mirror.requests, capfd.readouterr().err) == ({}, "")


def test_new_layer_can_upgrade_layer_packages_but_not_pinned_packages(mirror):
    first = ensure_packages(DEFAULT_R, ["sandwich"])
    mirror.add_r_package("zoo", "2")
    mirror.add_package("libblas", "4", {"lib/libblas.so": b"4"})
    mirror.add_r_package("lmtest", depends=["r-zoo >=2"])
    mirror.add_r_package("greedy", depends=["libblas >=4"])
    assert get_package_version(ensure_packages(DEFAULT_R, ["MASS"]), "zoo") == "1"
    later = ensure_packages(DEFAULT_R, ["greedy", "lmtest"])
    assert (get_package_version(first, "zoo"), get_package_version(later, "zoo"), later.absent) == (
        "1",
        "2",
        ("greedy",),
    )


def test_absent_package_is_requested_again_after_its_marker_expires(mirror):
    assert ensure_packages(DEFAULT_R, ["new"]).absent == ("new",)
    mirror.add_r_package("new")
    os.utime(install.get_absence_marker_path(DEFAULT_R, "new"), (0, 0))
    assert ensure_packages(DEFAULT_R, ["new"]).absent == ()


def test_download_failure_does_not_mark_a_package_absent(mirror):
    mirror.faults["r-zoo-1-0.tar.bz2"] = [403] * 100
    with pytest.raises(RUnavailableError, match=r"could not install sandwich.*--r system"):
        ensure_packages(DEFAULT_R, ["sandwich"])
    assert install.list_layers(DEFAULT_R) == []
    mirror.faults.clear()
    assert ensure_packages(DEFAULT_R, ["sandwich"]).absent == ()


def test_concurrent_installers_download_each_file_once(mirror):
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(ensure_packages, [DEFAULT_R] * 3, [["sandwich"], ["sandwich"], ["MASS", "zoo"]]))
    assert [result.absent for result in results] == [(), (), ()]
    assert {count for file, count in mirror.requests.items() if file != INDEX} == {1}


def test_reinstalling_r_removes_its_package_layers(mirror):
    ensure_packages(DEFAULT_R, ["zoo"])
    shutil.rmtree(install.get_r_prefix(DEFAULT_R))
    assert ensure_packages(DEFAULT_R, []) == Packages()


def test_nothing_is_installed_for_system_r(mirror):
    assert (ensure_packages("system", ["zoo"]), mirror.requests) == (Packages(), {})
