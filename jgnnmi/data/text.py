"""A file's text, in the encoding that the user names."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Any

from jgnnmi.errors import InputError
from jgnnmi.memory import host_memory
from jgnnmi.options import option

_BYTES_A_CHARACTER = 12  # at the least, once it is parsed
_CHUNK = 2**20  # one large read would reserve all the memory that it asks for


def longest_text() -> int:
    return host_memory() // _BYTES_A_CHARACTER


def read_text(path: Path, encoding: str | None = None) -> str:
    """Reads a file, or a .gz file, and stops once the text is too long for the memory."""
    opener, longest = gzip.open if path.suffix.lower() == ".gz" else open, longest_text()
    text = io.StringIO()
    try:
        too_long = path.stat().st_size > longest
        with opener(path, "rt", encoding=encoding or "utf-8") as file:
            while not too_long and (chunk := file.read(_CHUNK)):
                if "\0" in chunk:  # UTF-16 and binary files may decode without an error
                    raise UnicodeError
                text.write(chunk)
                too_long = text.tell() > longest
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text; save it as UTF-8, or for a table give "
            "encoding, such as --encoding=cp1252 or utf-16. A table in a binary format must end in "
            ".xlsx, .parquet, .feather, .npy or .gz; .xls, .zip, pickles and others are not read"
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", "") or error
        raise InputError(f"cannot read {path}: {cause}") from error
    if too_long:
        raise InputError(f"{path} has over {longest / 1e9:.1f} GB of text, too much for the memory")
    return text.getvalue().removeprefix("\ufeff")


def _encoding(name: str, value: Any) -> str:
    try:
        "".encode(str(value).strip())
    except (LookupError, ValueError) as error:
        raise InputError(f"{name} must be one such as cp1252 or utf-16, not {value!r}") from error
    return str(value).strip()


def encoding_option() -> Any:
    return option(None, _encoding, "of the text tables, such as cp1252 or utf-16 (default: UTF-8)")
