"""A replacement for `python SCRIPT ARGUMENTS` that forks a server in which the numerical libraries are imported.

The script gets the caller's arguments, working directory, environment and standard streams. It gets no signals,
and any exception, including SystemExit, gives the exit status 1.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path

TIMEOUT_SECONDS = 120
PRELOADED_MODULES = (
    "pandas",
    "scipy.stats",
    "statsmodels.api",
    "statsmodels.formula.api",
    "sklearn.linear_model",
    "sklearn.metrics",
)
# The connection closes when the fork has exited. A fork that sends no status has failed.
LAUNCHER_SOURCE = """#!{python} -IS
import json, os, socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect({socket_path!r})
socket.send_fds(connection, [b"."], [0, 1, 2])
connection.sendall(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
sys.exit(int(connection.makefile().read() or 1))
"""


@contextmanager
def start_preloaded_python():
    """Start the server, and yield the path of its launcher."""
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as listener:
        socket_path, launcher = f"{directory}/socket", Path(directory, "python")
        listener.bind(socket_path)
        listener.listen()
        launcher.write_text(LAUNCHER_SOURCE.format(python=sys.executable, socket_path=socket_path))
        launcher.chmod(0o700)
        with subprocess.Popen([sys.executable, __file__], stdin=listener, stdout=subprocess.DEVNULL) as server:
            listener.close()
            try:
                yield str(launcher)
            finally:
                server.kill()


def serve_requests():
    """Fork for each connection to the socket on standard input. Return only in a fork, with its connection."""
    for name in PRELOADED_MODULES:
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as listener:
        while True:
            connection, _ = listener.accept()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return connection
            connection.close()


def run_request(connection):
    """Run the script that the launcher names on `connection`."""
    signal.alarm(TIMEOUT_SECONDS)
    for target, descriptor in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(descriptor, target)
        os.close(descriptor)
    with connection.makefile() as stream:
        sys.argv[:], directory, environment = json.loads(stream.readline())
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    status = 1
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
        status = 0
    except Exception:
        traceback.print_exc()
    finally:
        # Finalising the preloaded modules would take longer than the script, so only these exit steps run.
        atexit._run_exitfuncs()
        gc.collect()
        sys.stdout.flush()
        sys.stderr.flush()
        connection.sendall(str(status).encode())
        os._exit(status)


if __name__ == "__main__":
    run_request(serve_requests())
