"""What people bring in place of a checkpoint."""

import gzip
import io
import zipfile

import numpy as np
import pytest
from support import refusal, report

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 548105171\n"


def zip_of(name):
    with io.BytesIO() as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(name, "content")
        return file.getvalue()


ACCIDENTS = {
    "the file is empty": b"",
    "Git LFS pointer, not the file of 548.1 MB": LFS_POINTER,
    "HTML page titled '404 Not Found'": b"\n<!DOCTYPE html><html><head><title>404 Not Found</title>",
    "XML page": b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>',
    "text that starts with 'Entry not found'": b"Entry not found",
    "packed with gzip": gzip.compress(b"content"),
    "nothing but zeros": bytes(10_000),
    "among its files (weights/model.pth)": zip_of("weights/model.pth"),
    "cut off": zip_of("weights/model.pth")[:-5],
}


@pytest.mark.parametrize("cause", ACCIDENTS)
def test_the_accident_is_named(tmp_path, cause):
    (tmp_path / "mon modèle.pt").write_bytes(ACCIDENTS[cause])
    line = refusal("inspect", tmp_path / "mon modèle.pt")
    assert cause in line
    assert "mon modèle.pt" in line


def test_a_folder_with_none_one_or_several(tmp_path):
    (tmp_path / "README.md").write_text("(c) someone\ncontent\n")
    assert "no checkpoint" in refusal("inspect", tmp_path)
    (tmp_path / "run").mkdir()
    np.savez(tmp_path / "run" / "first.npz", w=np.ones(1))
    assert report("inspect", tmp_path)["format"] == "npz"
    np.save(tmp_path / "run" / "second.npy", np.ones(1))
    assert "run/first.npz, run/second.npy" in refusal("inspect", tmp_path)


def test_a_clone_without_lfs(tmp_path):
    for name in ("model.safetensors", "pytorch_model.bin"):
        (tmp_path / name).write_bytes(LFS_POINTER)
    assert "model.safetensors: it is a Git LFS pointer" in refusal("inspect", tmp_path)


def test_a_link_to_nothing(tmp_path):
    (tmp_path / "model.safetensors").symlink_to("../blobs/abc")
    assert "link to ../blobs/abc, which is missing" in refusal("inspect", tmp_path)


def test_hostile_names_stay_text_in_a_refusal(tmp_path):
    header = b'{"\\u001b[2J\\n":{"dtype":"?"}}'
    (tmp_path / "file").write_bytes(len(header).to_bytes(8, "little") + header)
    assert r"tensor '\x1b[2J\x0a'" in refusal("inspect", tmp_path / "file")
