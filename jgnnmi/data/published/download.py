"""Finds a named set's files, and downloads the missing ones once."""

import os
from pathlib import Path

import pooch

from jgnnmi.data.published.catalog import Source
from jgnnmi.errors import InputError, ResourceError, error_for

_TIMEOUT_SECONDS = 30
_RETRIES, _BACKOFF_SECONDS = 4, 1.0
_BUSY = (429, 500, 502, 503, 504)


def data_root(data_dir: str | os.PathLike[str] | None) -> Path:
    chosen = data_dir or os.environ.get("JGNNMI_DATA_DIR") or pooch.os_cache("jgnnmi") / "data"
    return Path(chosen).expanduser()


def fetch_missing(folder: Path, source: Source) -> None:
    """Downloads the files that are missing. Each appears only once its SHA-256 is checked."""
    for file, checksum in source.checksums.items():
        if (folder / file).exists():
            continue
        if checksum is None:
            cause = f"{file} has no known checksum, so it is not downloaded"
            raise InputError(_with_remedy(cause, folder, source))
        try:
            pooch.retrieve(source.base_url + file, checksum, file, folder, downloader=_download)
        except (OSError, ValueError) as error:
            kind = ResourceError if isinstance(error, ResourceError) else error_for(error)
            cause = f"downloading {file} failed: {error}"
            raise kind(_with_remedy(cause, folder, source)) from error


def _download(url: str, file: str, _: object) -> None:
    """As pooch's own downloader, but it waits for a busy server and tries again."""
    import requests.adapters  # slow to import

    retry = requests.adapters.Retry(
        _RETRIES, connect=0, backoff_factor=_BACKOFF_SECONDS, status_forcelist=_BUSY
    )
    Path(file).unlink()  # pooch made it for this user alone, and the folder may be shared
    with requests.Session() as session, Path(file).open("xb") as output:
        for scheme in ("http://", "https://"):  # a redirect may lead to any address
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        try:
            response = session.get(url, stream=True, timeout=_TIMEOUT_SECONDS)
            response.raise_for_status()
        except requests.exceptions.RetryError as error:
            raise ResourceError(f"the server stayed busy: {error}") from error
        output.writelines(response.iter_content(2**16))


def _with_remedy(cause: str, folder: Path, source: Source) -> str:
    files = [file for file in source.checksums if not (folder / file).exists()]
    origin = f", from {source.archive_url}" if source.archive_url else ""
    return (
        f"{cause}\nPut these files in {folder}, or name another folder with --data_dir:\n"
        + "\n".join(f"  {source.base_url}{file}{origin}" for file in files)
    )
