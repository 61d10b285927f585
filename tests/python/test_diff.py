"""`diff` and `inspect --stats`, judged by NumPy and torch."""

import numpy as np
import pytest
import torch
from einops import rearrange
from safetensors.torch import save_file
from support import refusal, report, run

DTYPES = [
    torch.float64,
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.float8_e4m3fn,
    torch.int8,
    torch.int64,
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def saved(path, tensors):
    tensors = {key: tensor.contiguous().clone() for key, tensor in tensors.items()}
    if path.suffix == ".safetensors":
        save_file(tensors, path)
    elif path.suffix == ".npz":
        np.savez_compressed(path, **{key: tensor.numpy() for key, tensor in tensors.items()})
    else:
        torch.save({"model": tensors}, path)
    return path


def by_key(result):
    return {entry["key"]: entry for entry in result["tensors"]}


def recipe_that_mends(path, result):
    rules = []
    for entry in result["tensors"]:
        explanation = entry["explanation"]
        if entry["status"] != "only_b" and explanation:
            target = explanation["to"] if explanation["kind"] == "renamed" else entry["key"]
            rules.append(f"  - from: {entry['key']}\n    to: {target}\n")
            if explanation["ops"]:
                rules.append("    ops:\n" + "".join(f"      - {op}\n" for op in explanation["ops"]))
    path.write_text("tensorgraft: 1\nrules:\n" + "".join(rules))
    return path


def test_statistics_are_numpys(tmp_path):
    tensors = {str(dtype): (torch.randn(301, 257) * 20 + 3).to(dtype) for dtype in DTYPES}
    tensors["large"] = torch.randn(5_000_003).relu() + 1000 * (torch.arange(5_000_003) > 4_500_000)
    tensors["large"][[5, 70_000, 4_999_999]] = torch.tensor([np.nan, np.inf, -np.inf])
    for dtype in (torch.float16, torch.bfloat16):
        tensors[f"every {dtype}"] = torch.arange(-32768, 32767, dtype=torch.int16).view(dtype).abs()
    tensors |= {
        "bool": torch.randn(9) > 0,
        "complex": torch.randn(7, dtype=torch.complex64),
        "scalar": torch.tensor(2.5),
    }
    path = saved(tmp_path / "a.safetensors", tensors | {"empty": torch.empty(0, 3)})
    found = by_key(report("inspect", path, "--stats"))

    for key, tensor in tensors.items():
        values = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).double().numpy().ravel()
        finite = values[np.isfinite(values)]
        expected = {
            "min": finite.min(),
            "max": finite.max(),
            "mean": finite.mean(),
            "std": finite.std(),
            "zeros": (values == 0).sum(),
            "nan": np.isnan(values).sum(),
            "inf": np.isinf(values).sum(),
        }
        assert found[key]["stats"] == pytest.approx(expected, rel=1e-10), key
    assert found["empty"]["stats"]["mean"] is None
    assert "stats" not in report("inspect", path)["tensors"][0]
    row = next(
        line for line in run("inspect", path, "--stats").stdout.splitlines() if line.startswith("scalar")
    )
    assert row.split() == ["scalar", "float32", "[]", "2.5", "2.5", "2.5", "0", "0", "0", "0"]


def test_measures_are_numpys_and_fine_tuning_is_not_explained(tmp_path):
    a = {f"layer.0.{str(dtype)[6:]}": (torch.randn(256, 256) * 9).to(dtype) for dtype in DTYPES}
    a |= {
        "layer.1.large": torch.randn(2100, 2100),
        "layer.1.norm": torch.ones(64),
        "scale": torch.tensor(4.6),
    }
    b = {
        key: (t.double() * 0.999 + 0.01 * t.double().abs().max() * torch.randn(t.shape)).to(t.dtype)
        for key, t in a.items()
    }
    result = report("diff", saved(tmp_path / "a.pth", a), saved(tmp_path / "b.safetensors", b), status=1)

    def measures(keys):
        x, y = (np.concatenate([side[key].double().numpy().ravel() for key in keys]) for side in (a, b))
        norm = np.linalg.norm
        return {
            "max_abs": abs(x - y).max(),
            "rel_l2": norm(x - y) / norm(y),
            "cosine": x @ y / norm(x) / norm(y),
        }

    assert by_key(result).keys() == a.keys()
    for entry in result["tensors"]:
        assert (entry["status"], entry["explanation"]) == ("changed", None)
    for entry in result["tensors"] + result["groups"]:
        expected = measures([key for key in a if key.startswith(entry["key"])])
        assert {name: entry[name] for name in expected} == pytest.approx(expected, rel=1e-10)
    assert [(group["key"], group["changed"]) for group in result["groups"]] == [
        ("layer.0", 7),
        ("layer.1", 2),
        ("scale", 1),
    ]


@pytest.mark.parametrize(
    ("dtype", "suffix"), [(torch.float32, ".npz"), (torch.bfloat16, ".pth"), (torch.float16, ".pth")]
)
def test_planted_changes_are_explained_and_mended(tmp_path, dtype, suffix):
    other = torch.float16 if dtype == torch.float32 else torch.float32
    changes = {
        "transposed": lambda t: t.T,
        "transposed.conv": lambda t: t.reshape(96, 6, 4, 4).permute(2, 3, 1, 0),
        "reordered.rotary": lambda t: rearrange(t, "(h d two) c -> (h two d) c", h=6, two=2),
        "reordered.qkv": lambda t: rearrange(t, "(h three d) c -> (three h d) c", h=4, three=3),
        "reordered.columns": lambda t: t[:, torch.randperm(96)],
        "reordered.halves": lambda t: t.roll(48, 0),
        "scaled": lambda t: t * 96**-0.5,
        "offset": lambda t: t + 1,
        "cast": lambda t: t.to(other),
        "extended": lambda t: torch.cat([t, torch.randn(5, 96).to(dtype)]),
        "extended.cut": lambda t: t[2:],
        "renamed": lambda t: t,
    }
    a = {key: torch.randn(96, 96).to(dtype) for key in [*changes, "same"]}
    b = a | {key: change(a[key]) for key, change in changes.items()}
    a["transposed.conv"] = a["transposed.conv"].reshape(96, 6, 4, 4)
    b["elsewhere"] = b.pop("renamed")
    paths = saved(tmp_path / f"a{suffix}", a), saved(tmp_path / "b.safetensors", b)

    result = report("diff", *paths, status=1)
    found = by_key(result)
    assert {key: found[key]["explanation"]["kind"] for key in changes} == {
        key: key.split(".")[0] for key in changes
    }
    statuses = [found[key]["status"] for key in ("same", "transposed", "extended", "renamed", "elsewhere")]
    assert statuses == ["identical", "changed", "shape", "only_a", "only_b"]
    for key in ("reordered.rotary", "reordered.qkv"):
        explanation = found[key]["explanation"]
        assert torch.equal(rearrange(a[key], explanation["pattern"], **explanation["sizes"]), b[key])
    assert found["scaled"]["explanation"]["factor"] == pytest.approx(96**-0.5, rel=1e-3)

    mended = report("diff", *paths, "--recipe", recipe_that_mends(tmp_path / "mend.yaml", result))
    assert {entry["status"] for entry in mended["tensors"]} == {"identical"}
    assert by_key(mended).keys() == b.keys()
    assert "permute: [1, 0]" in run("diff", *paths, status=1).stdout


@pytest.mark.parametrize(("atol", "rtol"), [(0, 0), (1e-3, 0), (0, 1e-2), (2e-4, 1e-3)])
def test_close_is_allclose(tmp_path, atol, rtol):
    a = {f"t{i}": torch.randn(40, dtype=torch.float64) for i in range(24)}
    b = {key: t + 1.5**-i * 0.02 * torch.randn(40) for i, (key, t) in enumerate(a.items())}
    paths = saved(tmp_path / "a.npz", a), saved(tmp_path / "b.pth", b)
    found = by_key(report("diff", *paths, "--atol", atol, "--rtol", rtol, status=1))
    for key in a:
        assert found[key]["status"] == ("close" if torch.allclose(a[key], b[key], rtol, atol) else "changed")
    assert report("diff", *paths, "--atol", 1)["agree"]


def test_nan_is_counted_and_never_close(tmp_path):
    a = saved(tmp_path / "a.safetensors", {"w": torch.tensor([1, np.nan, 3, np.inf])})
    b = saved(tmp_path / "b.safetensors", {"w": torch.tensor([1, np.nan, np.nan, np.inf])})
    (entry,) = report("diff", a, b, "--atol", 1e30, status=1)["tensors"]
    assert (entry["a"]["nan"], entry["b"]["nan"], entry["b"]["inf"], entry["nonfinite_mismatches"]) == (
        1,
        2,
        1,
        1,
    )
    assert "2 NaN and 1 Inf in B" in run("diff", a, b, status=1).stdout
    assert report("diff", a, a)["tensors"][0]["status"] == "identical"


def test_a_recipe_hides_neither_a_dtype_nor_its_own_problems(tmp_path):
    weight = torch.randn(8, 8)
    a = saved(tmp_path / "a.safetensors", {"old": weight, "head": torch.randn(3)})
    b = saved(tmp_path / "b.safetensors", {"new": weight.half()})

    def through(extra, status):
        recipe = tmp_path / "recipe.yaml"
        recipe.write_text("tensorgraft: 1\nrules:\n  - drop: head\n  - from: old\n    to: new\n" + extra)
        return report("diff", a, b, "--recipe", recipe, status=status)

    (entry,) = through("", 1)["tensors"]
    assert (entry["status"], entry["explanation"]["ops"]) == ("changed", ["cast: float16"])
    assert through("output: {dtype: float16}\n", 0)["summary"]["identical"] == 1
    failed = through("    ops:\n      - reshape: [7, 7]\n", 1)
    assert [entry["status"] for entry in failed["tensors"]] == ["unknown"]
    assert len(failed["problems"]) == 1


def test_roots_and_plain_values(tmp_path):
    weight = torch.randn(4)
    for name, epoch in (("a", 3), ("b", 4)):
        state = {
            "model": {"w": weight},
            "model_ema": {"w": weight * epoch},
            "epoch": epoch,
            "loss": np.nan,
            name: 1,
        }
        torch.save(state, tmp_path / f"{name}.pth")
    paths = tmp_path / "a.pth", tmp_path / "b.pth"

    result = report("diff", *paths, "--root", "model")
    assert [tuple(value.values()) for value in result["values"]] == [
        ("a", "only_a", 1, None),
        ("b", "only_b", None, 1),
        ("epoch", "changed", 3, 4),
    ]
    assert [note["kind"] for note in result["notes"]] == ["outside_root"] * 2
    assert report("diff", *paths, "--root", "model_ema", status=1)["b"]["root"] == "model_ema"
    assert by_key(report("diff", *paths, "--root", "/", status=1)).keys() == {"model/w", "model_ema/w"}


def test_shapes_alone_never_agree(tmp_path):
    a = saved(tmp_path / "a.safetensors", {"w": torch.randn(4)})
    (tmp_path / "shapes.json").write_text(run("inspect", a, "--json").stdout)
    assert report("diff", a, tmp_path / "shapes.json", status=1)["tensors"][0]["status"] == "unknown"
    assert report("inspect", tmp_path / "shapes.json", "--stats")["tensors"][0]["stats"] is None


def test_bad_input_is_refused(tmp_path):
    a = saved(tmp_path / "a.safetensors", {"w": torch.randn(4)})
    assert "absent.pth" in refusal("diff", a, tmp_path / "absent.pth")
    assert "--atol" in refusal("diff", a, a, "--atol=-1")
    assert "B is empty" in refusal("diff", a, "")
