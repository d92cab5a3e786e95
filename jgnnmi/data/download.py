"""Finds a named set's files, and downloads the missing ones once."""

import os
from pathlib import Path

import pooch

from jgnnmi.data.catalog import Source
from jgnnmi.errors import InputError

_TIMEOUT_SECONDS = 30


def data_root(data_dir: str | os.PathLike[str] | None) -> Path:
    chosen = data_dir or os.environ.get("JGNNMI_DATA_DIR") or pooch.os_cache("jgnnmi") / "data"
    return Path(chosen).expanduser()


def fetch_missing(folder: Path, source: Source) -> None:
    """A file appears only whole and with its SHA-256 checked. One that is there is left alone."""
    for file, checksum in source.checksums.items():
        if (folder / file).exists():
            continue
        if checksum is None:
            raise _missing(folder, source, f"{file} has no known checksum, so it is not downloaded")
        try:
            downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
            pooch.retrieve(source.base_url + file, checksum, file, folder, downloader=downloader)
        except (OSError, ValueError) as error:
            raise _missing(folder, source, f"downloading {file} failed: {error}") from error


def _missing(folder: Path, source: Source, cause: str) -> InputError:
    files = [file for file in source.checksums if not (folder / file).exists()]
    origin = f", from {source.archive_url}" if source.archive_url else ""
    return InputError(
        f"{cause}\nPut these files in {folder}, or name another folder with --data_dir:\n"
        + "\n".join(f"  {source.base_url}{file}{origin}" for file in files)
    )
