"""Fixtures for the checks in which the real libraries judge the command line."""

import os

import pytest
from support import SHARED

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("JAX_PLATFORMS", "cpu")


@pytest.fixture(scope="session")
def samples():
    """Other projects' test files, which are kept outside this repository."""
    if not (SHARED / "samples").is_dir():
        pytest.skip(f"{SHARED / 'samples'} is absent")
    return SHARED / "samples"


@pytest.fixture(scope="session")
def hub():
    """Downloads files of a Hugging Face model and returns their folder; skips when that is not possible."""

    def download(name, patterns=("*.json", "*.safetensors")):
        from huggingface_hub import errors, snapshot_download

        try:
            return snapshot_download(name, allow_patterns=list(patterns))
        except (OSError, errors.HfHubHTTPError) as error:
            pytest.skip(f"cannot download {name}: {type(error).__name__}")

    return download


@pytest.fixture
def mock(here, monkeypatch):
    """The mock to which hf:// names lead."""
    from mock_hub import MockHub

    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    hub = MockHub()
    monkeypatch.setenv("HF_ENDPOINT", hub.api.url + "/")
    monkeypatch.setenv("HF_HOME", str(here / "home"))
    yield hub
    hub.close()


@pytest.fixture
def one_thread(monkeypatch):
    """Small models gain nothing from more, and on a busy machine threads wait for each other."""
    import torch

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Works in a fresh folder, so that files need only their names."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def desktop():
    """An X server for the window."""
    from desktop import Desktop

    with Desktop("1920x1080") as started:
        yield started
