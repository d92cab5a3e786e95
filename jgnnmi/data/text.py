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
_ADVICE = "save it as UTF-8, or for a table give encoding, such as --encoding=cp1252 or utf-16"
_CHUNK = 2**20  # one large read would reserve all the memory that it asks for
# How binary files begin, so that an error can say what one is.
_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or one with a password",
    b"PK\x03\x04": "a zip archive, such as .zip, .ods, .xlsb, .npz or a renamed .xlsx",
    b"\x1f\x8b": "compressed with gzip, and its name does not end in .gz",
    b"BZh": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"PAR1": "a Parquet file",
    b"ARROW1": "a Feather file",
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "an HDF5 file",
    b"MATLAB": "a MATLAB file",
    b"SQLite format": "an SQLite database",
    b"<stata_dta>": "a Stata file",
    b"$FL2": "an SPSS file",
    **{bytes([0x80, version]): "a pickle, which could run code" for version in range(2, 6)},
}


def longest_text() -> int:
    return host_memory() // _BYTES_A_CHARACTER


def read_text(path: Path, encoding: str | None = None) -> str:
    opener, longest = gzip.open if path.suffix.lower() == ".gz" else open, longest_text()
    text = io.StringIO()
    try:
        too_long = path.stat().st_size > longest
        with opener(path, "rt", encoding=encoding or "utf-8") as file:
            while not too_long and (chunk := file.read(_CHUNK)):
                if "\0" in chunk:
                    raise _not_text(path, encoding)
                text.write(chunk)
                too_long = text.tell() > longest
    except UnicodeError as error:
        raise _not_text(path, encoding) from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", "") or error
        raise InputError(f"cannot read {path}: {cause}") from error
    if too_long:
        raise InputError(f"{path} has over {longest / 1e9:.1f} GB of text, too much for the memory")
    return text.getvalue().removeprefix("\ufeff")


def _not_text(path: Path, encoding: str | None) -> InputError:
    start = b""
    if path.suffix.lower() != ".gz" and path.is_file():  # a pipe cannot be read again
        with path.open("rb") as file:
            start = file.read(16)
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            return InputError(
                f"{path} is {kind}; save a table as .csv, .csv.gz, .xlsx, .parquet or .feather"
            )
    return InputError(f"{path} is not {encoding or 'UTF-8'} text; {_ADVICE}")


def _encoding(name: str, value: Any) -> str:
    try:
        "".encode(str(value).strip())
    except (LookupError, ValueError) as error:
        raise InputError(f"{name} must be one such as cp1252 or utf-16, not {value!r}") from error
    return str(value).strip()


def encoding_option() -> Any:
    return option(None, _encoding, "of the text tables, such as cp1252 or utf-16 (default: UTF-8)")
