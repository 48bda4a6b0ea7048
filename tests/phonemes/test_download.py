"""Downloading the encoder: the pinned revision, and the cause and remedy of each failure."""

import errno
import re
import shutil
from unittest import mock

import httpx2
import huggingface_hub
import pytest
from huggingface_hub import errors

import rnnpred as rp
from rnnpred.phonemes import encoder


def make_http_error(status):
    response = httpx2.Response(status, request=httpx2.Request("HEAD", "http://localhost"))
    return errors.HfHubHTTPError(f"{status}\nClient Error", response=response)


def wrap_in_cache_miss(cause):
    error = errors.LocalEntryNotFoundError("Please check your connection")
    error.__cause__ = cause
    return error


@pytest.fixture
def hub_download(monkeypatch):
    """Mock `hf_hub_download`, with empty disk and memory caches."""
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", mock.Mock(return_value=None))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock.Mock())
    monkeypatch.setattr(encoder, "_load", encoder._load.__wrapped__)
    return huggingface_hub.hf_hub_download


@pytest.mark.parametrize("name", encoder.ENCODERS)
def test_download_is_pinned_to_commit_hash(hub_download, name):
    hub_download.return_value = "weights"
    encoder._download(encoder.ENCODERS[name].repository)
    for call in hub_download.call_args, huggingface_hub.try_to_load_from_cache.call_args:
        assert re.fullmatch("[0-9a-f]{40}", call.kwargs["revision"])


@pytest.mark.parametrize("error", [make_http_error(401), wrap_in_cache_miss(make_http_error(403))])
def test_stale_token_is_omitted_on_retry(hub_download, error):
    hub_download.side_effect = [error, "weights"]
    assert encoder._download("openai/whisper-tiny").name == "weights"
    assert hub_download.call_args.kwargs["token"] is False


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (make_http_error(401), r"denied \(HTTP 401\).* HF_TOKEN"),
        (make_http_error(404), "does not have revision e37978b.* upgrade rnnpred"),
        (wrap_in_cache_miss(make_http_error(429)), "rate limit .* retry later"),
        (wrap_in_cache_miss(make_http_error(503)), r"server failed \(HTTP 503\); retry later"),
        (wrap_in_cache_miss(errors.OfflineModeIsEnabled()), "unset HF_HUB_OFFLINE"),
        (wrap_in_cache_miss(httpx2.ConnectError("CERTIFICATE_VERIFY_FAILED")), "SSL_CERT_FILE"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left.* HF_HUB_CACHE"),
        (PermissionError(errno.EACCES, "Permission denied"), "Permission denied.* HF_HUB_CACHE"),
        (RuntimeError("chunk 7\nis corrupt"), "RuntimeError: chunk 7 is corrupt; retry"),
    ],
)
def test_error_names_cause_and_remedy(hub_download, error, expected):
    hub_download.side_effect = error
    with pytest.raises(OSError, match=f"^openai/whisper-base .*{expected}") as raised:
        encoder.ENCODERS["whisper-base"].pinned()
    assert "no network" not in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "error", [wrap_in_cache_miss(httpx2.ConnectError("unreachable")), httpx2.ReadTimeout("")]
)
def test_network_error_names_offline_alternatives(hub_download, error):
    hub_download.side_effect = error
    with pytest.raises(ConnectionError, match=r"no network.*--network conv"):
        rp.train_detector(rp.demo_corpus()[:2], "whisper-base")


@pytest.mark.parametrize("damage", ["truncated", "overwritten"])
def test_damaged_cache_names_file_to_delete(whisper_folder, hub_download, tmp_path, damage):
    blob_path = shutil.copyfile(whisper_folder / "model.safetensors", tmp_path / "blob")
    with blob_path.open("r+b") as file:
        file.seek(-(10**6), 2)  # within the encoder's tensors
        file.truncate() if damage == "truncated" else file.write(b"damage")
    (tmp_path / "link").symlink_to(blob_path)
    hub_download.return_value = str(tmp_path / "link")
    with pytest.raises(ValueError, match=r"blob: the cached weights .* damaged; delete this file"):
        encoder.ENCODERS["whisper"].pinned()
    blob_path.unlink()
