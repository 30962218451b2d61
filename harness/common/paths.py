"""The paths of the files that are distributed with r2check."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel holds r_scripts/ and fixtures/ inside the package; a checkout has them beside it.
_RESOURCE_DIRECTORY = PACKAGE_DIRECTORY if (PACKAGE_DIRECTORY / "r_scripts").is_dir() else PACKAGE_DIRECTORY.parent
R_SCRIPTS_DIRECTORY = _RESOURCE_DIRECTORY / "r_scripts"
BUILT_IN_SUITE = _RESOURCE_DIRECTORY / "fixtures" / "suite.toml"
