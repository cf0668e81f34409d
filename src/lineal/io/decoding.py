"""Decompression and text decoding."""

import gzip
import io
from typing import IO

from lineal._utils import limits
from lineal.exceptions import InputError, format_parameter
from lineal.io.raw_table import ReadRequest

GZIP_MAGIC = b"\x1f\x8b"
_UNICODE_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be"]
_UNCHECKED_GZIP_BYTES = 100_000_000  # up to this decompressed size, any ratio is accepted


def read_head(path: str) -> bytes:
    """Return enough of the first bytes of a file to detect a binary format."""
    with open(path, "rb") as file:
        return file.read(1000)


def open_decompressed(path: str) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if read_head(path).startswith(GZIP_MAGIC) else open(path, "rb")


def check_gzip_ratio(compressed_size: int, size: int, max_size: float = float("inf")) -> None:
    """Reject a decompression bomb, given the `size` that has been decompressed so far."""
    limit = min(max_size, max(_UNCHECKED_GZIP_BYTES, limits.MAX_GZIP_RATIO * compressed_size))
    limits.check_limit(int(limit), size, "bytes once decompressed", "Decompress it first.")


def decompress_gzip(data: bytes) -> bytes:
    output = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as file:
        while output.write(file.read(1 << 22)):
            check_gzip_ratio(len(data), output.tell(), limits.MAX_GZIP_BYTES)
    return output.getvalue()


def as_utf8(data: bytes, request: ReadRequest) -> tuple[bytes, list[str]]:
    """Transcode to UTF-8, without a byte order mark, trailing NUL padding or DOS's end marker.

    Also return a note, if an encoding other than UTF-8 was assumed.
    """
    encoding, notes = request.options.encoding, []
    if encoding is not None or not data.isascii() or b"\0" in data[:100]:
        encoding = encoding or _detect_encoding(data, request.default_encoding or "cp1252")
        if request.options.encoding is None and encoding != "utf_8":
            notes.append(
                f"The text is not UTF-8, so the encoding {encoding.replace('_', '-')} was assumed. "
                f"If letters look wrong, set the {format_parameter('encoding')} option."
            )
        try:
            data = data.decode(encoding).removeprefix("\ufeff").encode()
        except UnicodeError as error:
            option = format_parameter("encoding")
            raise InputError(f"It is not {encoding} ({error}). Set the {option} option.") from None
    return data.rstrip(b"\0\x1a"), notes


def _detect_encoding(data: bytes, default_encoding: str) -> str:
    from charset_normalizer import from_bytes

    # Unusual text is no reason to reject a file, so every encoding that decodes it is ranked.
    candidates = [*_UNICODE_ENCODINGS, default_encoding]
    matches = from_bytes(data, cp_isolation=candidates, threshold=10.0, preemptive_behaviour=False)
    # UTF-16 has NULs at only even or only odd offsets; stray NULs are at both, or are few.
    head = data[:200]
    has_utf16_nuls = 5 * abs(head[::2].count(0) - head[1::2].count(0)) > len(head)
    is_utf16 = has_utf16_nuls or data.startswith((b"\xff\xfe", b"\xfe\xff"))
    encodings = [name for match in matches for name in match.could_be_from_charset]
    encodings = [name for name in encodings if name.startswith("utf_16") == is_utf16]
    if not encodings:
        option = format_parameter("encoding")
        raise InputError(f"It is not UTF-8, UTF-16 or {default_encoding}. Set the {option} option.")
    return "utf_8" if "utf_8" in encodings else encodings[0]
