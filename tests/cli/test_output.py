"""Writing a report to a file."""

from pathlib import Path


def test_failed_write_preserves_the_existing_file(cli, noise, write, monkeypatch):
    report = write("report.txt", "the old report")
    report.chmod(0o600)
    link = report.with_name("link.txt")
    link.symlink_to(report)
    write_bytes = Path.write_bytes

    def simulate_full_disk(path, content):
        write_bytes(path, content[:10])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", simulate_full_disk)
        assert cli("compare", noise, "-f", "y ~ x", "-o", link).status == 2
    assert (report.read_text(), len(list(report.parent.iterdir()))) == ("the old report", 2)

    assert cli("compare", noise, "-f", "y ~ x", "-o", link).status == 0
    assert ("0.0022" in report.read_text(), link.is_symlink(), report.stat().st_mode & 0o777) == (True, True, 0o600)
