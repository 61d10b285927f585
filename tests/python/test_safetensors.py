"""Safetensors files and Hugging Face folders, judged by safetensors and transformers."""

import json
import struct

import pytest
import safetensors
import torch
from safetensors.torch import load_file, save_file
from support import assert_same_bits, convert, kinds, refusal, report
from torch_tensors import TORCH_DTYPES, assert_reads_as, random_bits, rewritten

BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6, "BF16": 16, "BOOL": 8}
BITS |= {f"{kind}{bits}": bits for kind in "UI" for bits in (8, 16, 32, 64)}
BITS |= {"F16": 16, "F32": 32, "F64": 64, "C64": 64}
BITS |= {f"F8_{kind}": 8 for kind in ("E4M3", "E5M2", "E4M3FNUZ", "E5M2FNUZ", "E8M0")}


def assert_same_tensors(actual, expected):
    assert actual.keys() == expected.keys()
    for key, tensor in expected.items():
        assert_same_bits(actual[key], tensor)


def test_all_22_dtypes_are_copied(tmp_path):
    assert len(BITS) == 22
    header, data = {"__metadata__": {"note": 'é "\n', "format": "flax"}}, b""
    for code, bits in BITS.items():
        header[code] = {
            "dtype": code,
            "shape": [3, 4],
            "data_offsets": [len(data), len(data) + 12 * bits // 8],
        }
        data += random_bits((12 * bits // 8,), torch.uint8).numpy().tobytes()
    text = b" " + json.dumps(header).encode()
    original = struct.pack("<Q", len(text)) + text + data
    (tmp_path / "source").write_bytes(original)
    convert(tmp_path / "source", tmp_path / "out.safetensors")
    written = (tmp_path / "out.safetensors").read_bytes()
    assert dict(safetensors.deserialize(written)) == dict(safetensors.deserialize(original))
    with safetensors.safe_open(tmp_path / "out.safetensors", "pt") as file:
        assert file.metadata() == header["__metadata__"]
    assert "float6_e2m3fn" in str(convert(tmp_path / "source", tmp_path / "out.pt", status=1)["problems"])


def test_torch_and_safetensors_agree_in_both_directions(tmp_path):
    dtypes = [dtype for dtype in TORCH_DTYPES if dtype not in (torch.complex32, torch.complex128)]
    tensors = {str(dtype): random_bits((3, 5), dtype) for dtype in dtypes}
    tensors |= {"scalar": torch.tensor(1.5), "empty": torch.ones(0, 2), 'odd "é"\t<b>': torch.ones(1)}
    save_file(tensors, tmp_path / "source")
    assert_same_tensors(rewritten(tmp_path / "source", tmp_path)[0], tensors)
    convert(tmp_path / "out.pt", tmp_path / "back.safetensors")
    assert_same_tensors(load_file(tmp_path / "back.safetensors"), tensors)


def test_what_safetensors_cannot_hold_is_told(tmp_path):
    weight = torch.ones(2)
    torch.save({"a": weight, "b": weight, "epoch": 3}, tmp_path / "source")
    assert kinds(convert(tmp_path / "source", tmp_path / "out.safetensors")) == {"untied", "left_out"}
    assert_same_tensors(load_file(tmp_path / "out.safetensors"), {"a": weight, "b": weight})

    torch.save({"z": weight.to(torch.complex128), "__metadata__": weight}, tmp_path / "source")
    problems = convert(tmp_path / "source", tmp_path / "no.safetensors", status=1)["problems"]
    assert [problem["kind"] for problem in problems] == ["unsupported"] * 2


TENSORS = {f"layer.{i}.weight": random_bits((i + 1, 3)) for i in range(4)}


def sharded(folder, name="model.safetensors"):
    """Writes two shards and returns their index."""
    folder.mkdir(parents=True, exist_ok=True)
    stem, extension = name.split(".")
    weight_map = {key: f"{stem}-0000{i // 2 + 1}-of-00002.{extension}" for i, key in enumerate(TENSORS)}
    for shard in set(weight_map.values()):
        part = {key: tensor for key, tensor in TENSORS.items() if weight_map[key] == shard}
        (torch.save if extension == "bin" else save_file)(part, folder / shard)
    index = folder / f"{name}.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 120}, "weight_map": weight_map}))
    return index


@pytest.mark.parametrize(
    ("name", "format_name"), [("model.safetensors", "safetensors"), ("pytorch_model.bin", "pytorch")]
)
def test_shards_open_by_folder_or_index(tmp_path, name, format_name):
    index = sharded(tmp_path / "mon modèle", name)
    for source in (index, index.parent):
        assert_reads_as(source, TENSORS, tmp_path, format_name)
    assert "one shard" in str(report("inspect", next(index.parent.glob("*-00001-*")))["warnings"])


def test_a_cache_snapshot_with_its_links(tmp_path):
    repository = tmp_path / "models--someone--model"
    snapshot = sharded(repository / "snapshots" / "abc").parent
    (repository / "blobs").mkdir()
    for i, file in enumerate(list(snapshot.iterdir())):
        file.rename(repository / "blobs" / str(i))
        file.symlink_to(f"../../blobs/{i}")
    for source in (snapshot, repository):
        assert_reads_as(source, TENSORS, tmp_path)


def test_safetensors_is_preferred_in_a_hugging_face_folder(tmp_path):
    sharded(tmp_path)
    torch.save({"stale": torch.ones(1)}, tmp_path / "pytorch_model.bin")
    shown = report("inspect", tmp_path)
    assert (shown["format"], len(shown["tensors"])) == ("safetensors", 4)
    assert "not pytorch_model.bin" in str(shown["warnings"])

    torch.save({"lr": 1}, tmp_path / "training_args.bin")
    assert "several checkpoints" in refusal("inspect", tmp_path)
    (tmp_path / "config.json").write_text("{}")
    assert report("inspect", tmp_path)["format"] == "safetensors"


def test_broken_shards_are_named(tmp_path):
    index = sharded(tmp_path)
    first, second = sorted(tmp_path.glob("*.safetensors"))
    second.write_bytes(first.read_bytes())
    assert f"'layer.2.weight' in {second.name}" in refusal("inspect", tmp_path)
    second.write_bytes(first.read_bytes()[:-1])
    assert all(part in refusal("inspect", tmp_path) for part in (second.name, "cut off"))
    second.unlink()
    assert f"missing: {second.name}" in refusal("inspect", tmp_path)
    second.write_bytes(first.read_bytes())
    index.unlink()
    assert "without their index" in refusal("inspect", tmp_path)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_an_index_cannot_lead_out_of_its_folder(tmp_path, way):
    save_file({"w": torch.ones(1)}, tmp_path / "outside")
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "link").symlink_to(tmp_path / "outside")
    shard = {"relative": "../outside", "absolute": str(tmp_path / "outside"), "link": "link"}[way]
    (tmp_path / "model" / "index.json").write_text(json.dumps({"weight_map": {"w": shard}}))
    assert "leads out" in refusal("inspect", tmp_path / "model" / "index.json")


@pytest.mark.parametrize("name", ["openai-community/gpt2", "openai/whisper-tiny", "timm/resnet18.a1_in1k"])
def test_published_models(hub, tmp_path, name):
    folder = hub(name)
    expected = load_file(f"{folder}/model.safetensors")
    convert(folder, tmp_path / "out.pt")
    assert_same_tensors(torch.load(tmp_path / "out.pt", weights_only=True, mmap=True), expected)
    convert(tmp_path / "out.pt", tmp_path / "out.safetensors")
    assert_same_tensors(load_file(tmp_path / "out.safetensors"), expected)
    for output in tmp_path.iterdir():
        output.unlink()


def test_a_dry_run_refuses_a_header_over_the_limit_unless_shards_divide_it(here):
    torch.save({letter * 3_000_000: torch.ones(1) for letter in map(chr, range(1, 8))}, "source")
    for output in ("out.safetensors", "out/"):
        assert "the header would take" in str(convert("source", output, "--dry-run", status=1)["problems"])
    convert("source", "out/", "--dry-run", "--max-shard-size", "16")
