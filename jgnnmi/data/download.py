"""Finds a named set's files, and downloads the missing ones once."""

import os
from collections.abc import Mapping
from pathlib import Path

import pooch

from jgnnmi.errors import InputError

_TIMEOUT_SECONDS = 30


def data_root(data_dir: str | os.PathLike[str] | None) -> Path:
    chosen = data_dir or os.environ.get("JGNNMI_DATA_DIR") or pooch.os_cache("jgnnmi") / "data"
    return Path(chosen).expanduser()


def fetch_missing(folder: Path, base_url: str, checksums: Mapping[str, str]) -> None:
    """A file appears only whole and with its SHA-256 checked. One that is there is left alone."""
    for file, checksum in checksums.items():
        if (folder / file).exists():
            continue
        try:
            downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
            pooch.retrieve(base_url + file, checksum, file, folder, downloader=downloader)
        except (OSError, ValueError) as error:
            missing = [name for name in checksums if not (folder / name).exists()]
            raise InputError(
                f"{file} is not in {folder}, and downloading it failed: {error}\n"
                f"Put these files in {folder}, or name another folder with --data_dir:\n"
                + "\n".join(f"  {base_url}{name}" for name in missing)
            ) from error
