"""Size limits on input."""

from lineal.exceptions import InputError

MAX_COLUMNS = 50_000
MAX_CELL_LENGTH = 1_000_000  # characters
MAX_FEATURES = 2_000_000  # one-hot columns and tokens included
MAX_EXPANDED_FEATURES = 10_000  # added by `expand`
MAX_DENSE_CELLS = 500_000_000  # of a sparse input or a sheet that must be made dense
MAX_SPARSE_CELLS = 20_000_000  # of a sheet or of JSON that is nearly all empty
MAX_CLASSES = 1_000
MAX_WORKBOOK_BYTES = 1_000_000_000  # decompressed
MAX_GZIP_BYTES = 4_000_000_000  # decompressed
MAX_GZIP_RATIO = 500  # decompressed to compressed, beyond the first 100 MB


def check_limit(limit: int, size: int, noun: str, hint: str) -> None:
    if size > limit:
        raise InputError(f"Too many {noun}: {size:,}, and the limit is {limit:,}. {hint}")
