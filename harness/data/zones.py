"""Time zones. A zone is a name from the tz database, or a fixed offset from UTC such as +05:30."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

_OFFSET_PATTERN = r"[+-]([01]\d|2[0-3]):[0-5]\d"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNIX_TIME_RANGE = (-6.2e10, 2.5e11)  # the range of Python's datetime


@cache
def get_tzinfo(zone: str) -> tzinfo:
    """Return the `tzinfo` for `zone`."""
    if re.fullmatch(_OFFSET_PATTERN, zone):
        return datetime.strptime(zone, "%z").tzinfo or UTC
    return ZoneInfo(zone)


def normalize_zone(zone: str | None) -> str:
    """Return `zone`, or "UTC" if it is absent, unknown or an alias of UTC. The R worker also runs in UTC."""
    if not zone or zone in ("GMT", "Etc/UTC", "Etc/GMT", "+00:00", "localtime"):
        return "UTC"
    try:
        get_tzinfo(zone)
    except (KeyError, ValueError, OSError):
        return "UTC"
    return zone


def parse_r_zone(zone: str) -> str:
    """Return the zone for R's `zone`. R writes a fixed offset in POSIX form, such as GMT-2, positive to the west."""
    if match := re.fullmatch(r"(?:[A-Za-z]{3,}|<.+>)([+-]?)(\d\d?)(:\d\d)?", zone):
        sign, hours, minutes = match.groups()
        zone = f"{'+' if sign == '-' else '-'}{int(hours):02}{minutes or ':00'}"
    return normalize_zone(zone)


def format_r_zone(zone: str) -> str:
    """Return `zone` as R expects it, with a fixed offset in POSIX form."""
    if re.fullmatch(_OFFSET_PATTERN, zone):
        return f"<{zone.replace(':', '')}>{'-' if zone[0] == '+' else '+'}{zone[1:]}"
    return zone


def get_utc_offset(seconds: float, zone: str) -> float:
    """Return the offset of `zone` from UTC, in seconds, at the Unix time `seconds`."""
    timestamp = _EPOCH + timedelta(seconds=min(max(seconds, _UNIX_TIME_RANGE[0]), _UNIX_TIME_RANGE[1]))
    return (timestamp.astimezone(get_tzinfo(zone)).utcoffset() or timedelta()).total_seconds()
