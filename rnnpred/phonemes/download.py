"""Downloading an encoder's weights from Hugging Face, with the cause of any failure."""

from http import HTTPStatus
from pathlib import Path

import httpx2
import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled

_AUTHENTICATION_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_NETWORK_ERRORS = (ConnectionError, TimeoutError, httpx2.TransportError, LocalEntryNotFoundError)


def download_weights(repository: str, filename: str, revision: str) -> Path:
    """Return the path of `filename` at `revision` in the cache, downloading it if absent.

    Raises:
        ConnectionError: If the server is unreachable or temporarily unavailable.
        OSError: If the server refuses the request, or the cache is not writable.
    """
    cached_path = hub.try_to_load_from_cache(repository, filename, revision=revision)
    if isinstance(cached_path, str):
        return Path(cached_path)
    try:
        try:
            return Path(hub.hf_hub_download(repository, filename, revision=revision))
        except OSError as error:
            if _get_status(_unwrap_error(error)) not in _AUTHENTICATION_STATUSES:
                raise
        # The repository is public, so a rejected token need not stop the download.
        path = hub.hf_hub_download(repository, filename, revision=revision, token=False)
        return Path(path)
    except Exception as error:  # the HTTP and storage clients have no common exception class
        error_type, diagnosis = _diagnose_error(_unwrap_error(error), revision)
        raise error_type(
            f"{repository} could not be downloaded from Hugging Face: {diagnosis}. Or give "
            f"--encoder-folder a directory that holds its {filename}, train with "
            "--network conv, or detect with english-small"
        ) from error


def _unwrap_error(error: BaseException) -> BaseException:
    """Return the failure that `hf_hub_download` reports as a cache miss, or else `error`."""
    return (error.__cause__ or error) if isinstance(error, LocalEntryNotFoundError) else error


def _get_status(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _diagnose_error(error: BaseException, revision: str) -> tuple[type[OSError], str]:
    """Return the exception class to raise for `error`, and its cause and remedy."""
    status, detail = _get_status(error), " ".join(f"{type(error).__name__}: {error}".split())
    if status in _AUTHENTICATION_STATUSES:
        cause = f"access was denied (HTTP {status}), with or without a token"
        return OSError, f"{cause}; renew HF_TOKEN or run `hf auth login`, and check any proxy"
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        cause = f"the server does not have revision {revision} (HTTP {status})"
        return OSError, f"{cause}; upgrade rnnpred, or unset HF_ENDPOINT if it names a mirror"
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return ConnectionError, "the rate limit was reached (HTTP 429); retry later"
    if status is not None and status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return ConnectionError, f"the server failed (HTTP {status}); retry later"
    if isinstance(error, OfflineModeIsEnabled):
        return ConnectionError, "offline mode is on; unset HF_HUB_OFFLINE"
    if "CERTIFICATE_VERIFY_FAILED" in detail:
        return OSError, f"the TLS certificate is not trusted ({detail}); set SSL_CERT_FILE"
    if isinstance(error, _NETWORK_ERRORS):
        return ConnectionError, f"there is no network ({detail}); check the connection and proxy"
    if isinstance(error, OSError) and error.errno:
        cause = f"the cache {constants.HF_HUB_CACHE} cannot be written ({error.strerror})"
        return OSError, f"{cause}; set HF_HUB_CACHE to a writable directory with free space"
    return OSError, f"{detail.removesuffix('.')}; retry the download"
