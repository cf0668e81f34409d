"""UTC offsets in text, and the conversion of datetimes to the time zone of training."""

from zoneinfo import available_timezones

import polars as pl

# Hours from UTC. CST, BST and IST have several meanings, and denote no zone on their own.
# fmt: off
_ABBREVIATION_HOURS = {
    "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2,
    "eest": 3, "sast": 2, "ist": 5.5, "hkt": 8, "sgt": 8, "awst": 8, "jst": 9, "kst": 9,
    "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "brt": -3,
    "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7,
    "akst": -9, "akdt": -8, "hst": -10,
}
_COMMON_ZONES = (
    "America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles",
    "Europe/London", "Europe/Berlin", "Europe/Athens", "Asia/Kolkata", "Australia/Sydney",
)
# fmt: on
_AMBIGUOUS_ABBREVIATIONS = {"cst", "bst", "ist"}
_ZONE_SUFFIX = (
    r"(?:[0-9]:[0-9]{2}|t[0-9]{6})[0-9:.,]* ?(?:[ap]m)? ?(?<name>z|utc|[a-z]{2,3}t)?"
    r"(?:(?<sign>[-+])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})?)?(?: [0-9]{4})?$"
)
_SCREENING_CELLS = 20  # tested against each candidate zone before all cells are


def parse_utc_offsets(cells: pl.Series) -> pl.DataFrame:
    """Return each cell's zone abbreviation, "name", and its UTC "offset". Both may be null."""
    groups = cells.str.strip_chars().str.to_lowercase().str.extract_groups(_ZONE_SUFFIX)
    hours, minutes = pl.col("hours").cast(pl.Int64), pl.col("minutes").cast(pl.Int64).fill_null(0)
    written = (hours * 60 + minutes) * (1 - 2 * pl.col("sign").eq_missing("-"))
    named_minutes = {name: int(60 * hours) for name, hours in _ABBREVIATION_HOURS.items()}
    named = pl.col("name").replace_strict(named_minutes, default=None, return_dtype=pl.Int64)
    offset = (pl.coalesce(written, named) * 60_000_000).cast(pl.Duration("us"))
    name = pl.when(written.is_null()).then("name")
    return groups.struct.unnest().select(name=name, offset=offset)


def infer_time_zone(local: pl.Series, zones: pl.DataFrame) -> str:
    """Return a zone that has the offsets of `zones` at the `local` times.

    The result is "" if no offset is known, and "UTC" if no one zone has them all.
    """
    names, offsets = set(zones["name"].unique().drop_nulls()), zones["offset"]
    if not offsets.count() or (len(names) == 1 and names <= _AMBIGUOUS_ABBREVIATIONS):
        return ""
    local, offsets = local.filter(offsets.is_not_null()), offsets.drop_nulls()
    hours = offsets[0].total_seconds() / 3600
    if offsets.n_unique() == 1 and hours.is_integer() and -12 <= hours <= 14:
        return f"Etc/GMT{-int(hours):+d}" if hours else "UTC"  # POSIX inverts the sign
    instants, step = (local - offsets).dt.replace_time_zone("UTC"), len(local) // _SCREENING_CELLS

    def has_offsets(zone: str, step: int) -> bool:
        try:
            converted = instants.gather_every(step).dt.convert_time_zone(zone)
        except pl.exceptions.ComputeError:  # a zone of the system that Polars lacks
            return False
        return bool((converted.dt.replace_time_zone(None) == local.gather_every(step)).all())

    candidates = (*_COMMON_ZONES, *sorted(x for x in available_timezones() if "/" in x))
    return next((x for x in candidates if has_offsets(x, step + 1) and has_offsets(x, 1)), "UTC")


def convert_time_zone(datetimes: pl.Series, time_zone: str | None) -> pl.Series:
    """Return datetimes in microseconds whose calendar fields are those of `time_zone`.

    Naive values are local times. With "", aware values keep their local time; with None, they are
    converted to UTC.
    """
    stored_zone = getattr(datetimes.dtype, "time_zone", None)
    datetimes = datetimes.cast(pl.Datetime("us", stored_zone))
    if stored_zone and time_zone:
        return datetimes.dt.convert_time_zone(time_zone)
    if stored_zone:
        is_utc = time_zone is None
        return datetimes.cast(pl.Datetime("us")) if is_utc else datetimes.dt.replace_time_zone(None)
    if not time_zone:
        return datetimes
    # A time that the start of daylight saving time skips moves an hour forward.
    exact, later = (
        values.dt.replace_time_zone(time_zone, ambiguous="earliest", non_existent="null")
        for values in (datetimes, datetimes.dt.offset_by("1h"))
    )
    return exact.fill_null(later)


def is_time_zone(name: str) -> bool:
    try:
        pl.Series([0], dtype=pl.Datetime("us", name)).dt.hour()
    except (pl.exceptions.PolarsError, ValueError):
        return False
    return True
