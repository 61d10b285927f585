"""The four recipes that replace real scripts, against what those scripts made."""

import json
import shutil

import numpy as np
import pytest
import torch
from flax import serialization, traverse_util
from safetensors.torch import load_file, save_file
from support import PROJECT, assert_same_bits, convert

GOLDEN = PROJECT / "tests" / "data" / "golden"
COMPUTED = ("pos_embed", "bottleneck", "embedding/kernel", "embedding_spectrogram/kernel")


def run_case(name, folder, status=0, source=None, target=None, **changes):
    case = json.loads((GOLDEN / name / "case.json").read_text())
    arguments = ["--recipe", case["recipe"]]
    if "target" in case:
        arguments += ["--target", target or GOLDEN / name / case["target"]]
    for key, value in {**case["set"], **changes}.items():
        arguments += ["--set", f"{key}={json.dumps(value)}"]
    output = f"{folder}/{case['output']}"
    return case, output, convert(source or GOLDEN / name / case["source"], output, *arguments, status=status)


def load_flax(path):
    with open(path, "rb") as file:
        return traverse_util.flatten_dict(serialization.msgpack_restore(file.read()), sep="/")


def save_flax(flat, path):
    path.write_bytes(serialization.msgpack_serialize(traverse_util.unflatten_dict(flat, sep="/")))
    return path


def load_flat(path):
    if path.endswith("/"):
        return load_file(path + "model.safetensors")
    if path.endswith(".msgpack"):
        return {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in load_flax(path).items()}
    flat = traverse_util.flatten_dict(dict(torch.load(path, weights_only=True, mmap=True)), True, sep="/")
    nested = {k: v for k, v in flat.items() if isinstance(v, dict)}
    flat |= {f"{k}/{name}": v for k, inner in nested.items() for name, v in inner.items()}
    return {k: {} if v is traverse_util.empty_node else v for k, v in flat.items()}


@pytest.mark.parametrize("name", sorted(path.name for path in GOLDEN.iterdir() if path.is_dir()))
def test_case(name, tmp_path):
    case, output, report = run_case(name, tmp_path)
    assert not report["warnings"]
    actual = load_flat(output)
    expected = load_file(GOLDEN / name / "expected.safetensors")
    assert {k for k, v in actual.items() if torch.is_tensor(v)} == set(expected)
    for key, tensor in expected.items():
        if any(part in key for part in COMPUTED) and name not in ("pvt", "mbt-to-mbt"):
            torch.testing.assert_close(actual[key], tensor, atol=1e-5, rtol=0, msg=key)
        else:
            assert_same_bits(actual[key], tensor)
    for key, value in case.get("values", {}).items():
        assert actual[key] == value and type(actual[key]) is type(value), key
    if "config" in case:
        config = json.loads((tmp_path / "out" / "config.json").read_text())
        assert {key: config[key] for key in case["config"]} == case["config"]


def load_pvt(folder):
    from transformers import PvtForImageClassification

    model, loading = PvtForImageClassification.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values()), loading
    return model.eval()


def test_pvt_folder_gives_the_original_logits(tmp_path):
    from PIL import Image
    from transformers import AutoImageProcessor

    _, output, _ = run_case("pvt", tmp_path)
    forward = np.load(GOLDEN / "pvt" / "forward.npz")
    pixels, logits = sorted((torch.tensor(forward[name]) for name in forward.files), key=lambda t: -t.dim())
    with torch.no_grad():
        torch.testing.assert_close(load_pvt(output)(pixels).logits, logits, atol=1e-5, rtol=0)
    processed = AutoImageProcessor.from_pretrained(output)(Image.new("RGB", (30, 20)), return_tensors="pt")
    assert processed["pixel_values"].shape == (1, 3, 64, 64)


@pytest.mark.parametrize(
    "depths",
    [[2, 2, 2, 2], [3, 4, 6, 3], [3, 4, 18, 3], [3, 8, 27, 3]],
    ids=["tiny", "small", "medium", "large"],
)
def test_every_pvt_size_converts(depths, tmp_path):
    widths, ratios, reductions = [64, 128, 320, 512], [8, 8, 4, 4], [8, 4, 2, 1]
    layers = {"norm": [512], "head": [1000, 512]}
    state = {"cls_token": torch.randn(1, 1, 512)}
    for s, width in enumerate(widths):
        state[f"pos_embed{s + 1}"] = torch.randn(1, (56 >> s) ** 2 + (s == 3), width)
        layers[f"patch_embed{s + 1}.proj"] = [width, widths[s - 1], 2, 2] if s else [width, 3, 4, 4]
        layers[f"patch_embed{s + 1}.norm"] = [width]
        block = {"norm1": [width], "norm2": [width], "attn.q": [width, width], "attn.kv": [2 * width, width]}
        block |= {
            "attn.proj": [width, width],
            "mlp.fc1": [ratios[s] * width, width],
            "mlp.fc2": [width, ratios[s] * width],
        }
        if reductions[s] > 1:
            block |= {"attn.sr": [width, width, reductions[s], reductions[s]], "attn.norm": [width]}
        layers |= {
            f"block{s + 1}.{i}.{name}": shape for i in range(depths[s]) for name, shape in block.items()
        }
    for name, shape in layers.items():
        state |= {f"{name}.weight": torch.rand(shape), f"{name}.bias": torch.rand(shape[0])}
    torch.save(state, tmp_path / "pvt.pth")

    convert(tmp_path / "pvt.pth", f"{tmp_path}/out/", "--recipe", "pvt-to-transformers")
    model = load_pvt(tmp_path / "out")
    assert (list(model.config.depths), model.config.image_size, model.config.num_labels) == (
        depths,
        224,
        1000,
    )
    last = f"2.{depths[2] - 1}"
    written = load_file(tmp_path / "out" / "model.safetensors")
    assert_same_bits(
        written[f"pvt.encoder.block.{last}.attention.self.value.weight"],
        state[f"block3.{depths[2] - 1}.attn.kv.weight"][320:],
    )
    shutil.rmtree(tmp_path)


def test_vit_resize_initialises_what_the_source_lacks(tmp_path):
    expected = load_file(GOLDEN / "vit-resize" / "expected.safetensors")
    extra = {
        "decoder.weight": torch.ones(300, 200),
        "decoder.bias": torch.ones(300),
        "ln.weight": torch.zeros(9),
    }
    save_file(expected | extra, tmp_path / "target.safetensors")
    convert(
        GOLDEN / "vit-resize" / "source.pth",
        tmp_path / "out.safetensors",
        "--recipe",
        "vit-resize",
        "--target",
        tmp_path / "target.safetensors",
    )
    out = load_file(tmp_path / "out.safetensors")
    torch.testing.assert_close(out["pos_embed"], expected["pos_embed"], atol=1e-5, rtol=0)
    assert out["decoder.weight"].std().item() == pytest.approx(0.02, rel=0.02)
    assert out["decoder.bias"].eq(0).all() and out["ln.weight"].eq(1).all()


TABLE = "optimizer/target/Transformer/posembed_input/pos_embedding"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"size_change": "tile"}, "tile"),
        ({"size_change": "resize"}, "the target needs [1, 73, 8]"),
        ({"frames": 5}, "72 tokens are not 5 whole frames"),
        ({"frames": 4}, "18 tokens do not form a grid of 4 rows"),
        ({"frames": None}, "--set frames="),
        ({"transformer_key": "Encoder"}, "no encoder"),
    ],
)
def test_mbt_reports_what_the_script_gets_wrong_in_silence(changes, cause, tmp_path):
    _, _, report = run_case("mbt-central", tmp_path, status=1, **changes)
    assert cause in report["problems"][0]["message"]
    assert not list(tmp_path.iterdir())


def test_mbt_keeps_the_class_row_that_only_the_target_has(tmp_path):
    source = load_flax(GOLDEN / "mbt-central" / "source.msgpack")
    del source["optimizer/target/cls"]
    source[TABLE] = source[TABLE][:, 1:]
    _, output, report = run_case(
        "mbt-central", tmp_path, source=save_flax(source, tmp_path / "source.msgpack")
    )
    table = load_flax(output)[TABLE]
    np.testing.assert_array_equal(
        table[:, 0], load_flax(GOLDEN / "mbt-central" / "target.msgpack")[TABLE][:, 0]
    )
    np.testing.assert_allclose(
        table[:, 1:], load_file(GOLDEN / "mbt-central" / "expected.safetensors")[TABLE][:, 1:], atol=1e-5
    )
    assert any("posembed_input" in note["message"] and note["kind"] == "op" for note in report["notes"])


def test_mbt_drops_a_layer_that_it_lacks_but_not_a_part_of_one(tmp_path):
    source = load_flax(GOLDEN / "mbt-central" / "source.msgpack")
    for block, status in ((99, 0), (0, 1)):
        extra = {f"optimizer/target/Transformer/encoderblock_{block}/Other/bias": np.ones(8, np.float32)}
        run_case("mbt-central", tmp_path, status, source=save_flax(source | extra, tmp_path / "source"))


def test_mbt_copies_the_class_token_under_a_prefix(tmp_path):
    target = load_flax(GOLDEN / "mbt-central" / "target.msgpack")
    nested = {key.replace("/target/", "/target/mbt/"): value for key, value in target.items()}
    _, output, _ = run_case(
        "mbt-central", tmp_path, target=save_flax(nested, tmp_path / "target.msgpack"), prefix="mbt"
    )
    source = load_flax(GOLDEN / "mbt-central" / "source.msgpack")
    np.testing.assert_array_equal(
        load_flax(output)["optimizer/target/mbt/cls"], source["optimizer/target/cls"]
    )


def test_mbt_fills_the_last_row_where_scipy_leaves_zeros(tmp_path):
    source, target = (load_flax(GOLDEN / "mbt-central" / f"{side}.msgpack") for side in ("source", "target"))
    source[TABLE] = np.ones((1, 1 + 24 * 24, 8), np.float32)
    target[TABLE] = np.zeros((1, 1 + 22 * 22, 8), np.float32)
    files = {
        side: save_flax(tree, tmp_path / side) for side, tree in (("source", source), ("target", target))
    }
    _, output, _ = run_case("mbt-central", tmp_path, frames=1, **files)
    np.testing.assert_allclose(load_flax(output)[TABLE], 1, atol=1e-5)
