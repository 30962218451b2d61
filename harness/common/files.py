"""Atomic replacement of files."""

import shutil
import signal
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path


def replace_files(contents: Mapping[Path, bytes | None], directory: Path) -> None:
    """Write each path in `contents` with its bytes, or delete it if the value is None.

    All files are first staged in a temporary subdirectory of `directory`, and then renamed with SIGINT and SIGTERM
    ignored, so that an interrupt cannot leave a partial update.
    """
    with tempfile.TemporaryDirectory(prefix=".staged-", dir=directory) as staging_directory:
        for path, content in contents.items():
            if content is not None:
                Path(staging_directory, path.name).write_bytes(content)
                if path.exists():
                    shutil.copymode(path, Path(staging_directory, path.name))
        ignored_signals = (
            (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        )
        previous_handlers = {
            signal_number: signal.signal(signal_number, signal.SIG_IGN) for signal_number in ignored_signals
        }
        try:
            for path, content in contents.items():
                if content is None:
                    path.unlink()
                else:
                    Path(staging_directory, path.name).replace(path)
        finally:
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler)
