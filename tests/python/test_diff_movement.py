"""`diff` on rows, columns and low ranks, judged by torch."""

import pytest
import torch
from safetensors.torch import save_file
from support import report, run

FLOATS = [torch.float32, torch.float16, torch.bfloat16]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def explanations(folder, pairs, *options):
    for side, name in enumerate("ab"):
        save_file(
            {key: pair[side].contiguous().clone() for key, pair in pairs.items()},
            folder / f"{name}.safetensors",
        )
    result = report("diff", folder / "a.safetensors", folder / "b.safetensors", *options, status=1)
    return {entry["key"]: entry["explanation"] for entry in result["tensors"]}


def summaries(folder, pairs):
    return {key: found and found["summary"] for key, found in explanations(folder, pairs).items()}


def weight(rows, columns):
    """With a few large rows and columns, as trained weights have."""
    return (
        0.02
        * torch.randn(rows, columns)
        * (0.5 * torch.randn(rows, 1)).exp()
        * (0.5 * torch.randn(columns)).exp()
    )


def update(base, strengths, size):
    """Its singular values are about in the ratios of `strengths`, and its norm is `size` times the base's."""
    rank = len(strengths)
    change = torch.randn(len(base), rank) * strengths @ torch.randn(rank, base.shape[1])
    return change * size * base.norm() / change.norm()


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_merged_lora_has_its_rank_however_it_was_rounded(tmp_path, dtype):
    pairs, expected = {}, {}
    for rows, columns, rank in [(32, 32, 4), (16, 64, 8), (200, 70, 1), (64, 1030, 16), (768, 768, 32)]:
        for size in (0.02, 0.3):
            base = weight(rows, columns)
            change = update(base, torch.linspace(1, 0.5, rank), size)
            assert torch.linalg.matrix_rank(change) == rank
            narrow = base.to(dtype)
            ways = {
                "apart": (narrow, (base + change).to(dtype)),
                "once": (narrow, (narrow.float() + change).to(dtype)),
                "in place": (narrow, narrow + change.to(dtype)),
                "widened": (narrow.float(), (narrow + change.to(dtype)).float()),
                "wide base": (base, (base + change).to(dtype)),
                "wide result": (narrow, narrow.float() + change),
            }
            for way, pair in ways.items():
                key = f"{rows}x{columns} {size} {way}"
                pairs[key], expected[key] = pair, f"rank {rank}"
    assert summaries(tmp_path, pairs) == expected


@pytest.mark.parametrize("dtype", FLOATS)
def test_full_tuning_has_no_low_rank(tmp_path, dtype):
    pairs = {}
    for shape in [(24, 48), (256, 192)]:
        base = weight(*shape).to(dtype)
        steps = torch.arange(1, min(shape) + 1.0)
        for size in (1e-3, 3e-3, 1e-2, 0.1):
            for decay in (0, 0.5, 1):
                pairs[f"{shape} {size} {decay}"] = (
                    base,
                    (base + update(base.float(), steps**-decay, size)).to(dtype),
                )
        lora = update(base.float(), torch.ones(4), 0.1)
        pairs[f"{shape} tuned further"] = (base, (base + lora + 3e-4 * torch.randn(shape)).to(dtype))
        lora[-3, -5] += 0.02
        pairs[f"{shape} one element more"] = (base, (base + lora).to(dtype))
    found = {key: one for key, one in explanations(tmp_path, pairs).items() if one and "rank" in one}
    # In a small matrix, a sample holds every row, and the one element is a further rank.
    assert {key: one["rank"] for key, one in found.items()} == {"(24, 48) one element more": 5}


def test_huge_weights_and_a_faint_direction_leave_the_rank(tmp_path):
    base = weight(1500, 400)
    spiky = base * torch.where(torch.rand(base.shape) < 1e-3, 100, 1)
    pairs = {
        "huge": (spiky, spiky + update(base, torch.logspace(0, -0.5, 8), 0.03)),
        "faint": (base, base + update(base, torch.logspace(0, -0.7, 4), 0.003)),
    }
    rounded = {key: (a.bfloat16(), b.bfloat16()) for key, (a, b) in pairs.items()}
    assert summaries(tmp_path, rounded) == {"huge": "rank 8", "faint": "rank 4"}


def test_training_is_told_from_a_lora(tmp_path):
    def trained(rank):
        torch.manual_seed(1)
        base = weight(128, 128).bfloat16().float()
        shapes = [(128, rank), (rank, 128)] if rank else [(128, 128)]
        parts = [(0.1 * torch.randn(shape) * index).requires_grad_() for index, shape in enumerate(shapes)]
        goal = torch.randn(128, 128) / 11
        optimizer = torch.optim.Adam(parts, lr=1e-3)
        for _ in range(40):
            inputs = torch.randn(64, 128)
            tuned = base + (parts[0] @ parts[1] if rank else parts[0])
            optimizer.zero_grad()
            ((inputs @ tuned.T).tanh() - inputs @ goal).square().mean().backward()
            optimizer.step()
        return base.bfloat16(), tuned.detach().bfloat16()

    assert summaries(tmp_path, {"lora": trained(8), "full": trained(0)}) == {"lora": "rank 8", "full": None}
    hint = run("diff", tmp_path / "a.safetensors", tmp_path / "b.safetensors", status=1)
    assert "rank 8" in hint.stdout and "lora extract A B --rank 8" in hint.stderr


@pytest.mark.parametrize("dtype", [*FLOATS, torch.float64, torch.int8])
def test_changed_rows_and_columns_are_named(tmp_path, dtype):
    base = (20 * torch.randn(900, 300)).to(dtype)

    def changed(place):
        tuned = base.clone()
        tuned[place] += 3
        return base, tuned

    pairs = {
        "rows": changed([5, 6, 899]),
        "columns": changed((slice(None), [0, 299])),
        "element": changed((17, 4)),
        "every second": changed(slice(1, None, 2)),
        "most": changed(slice(451)),
        "kernel": tuple(side.reshape(900, 3, 10, 10) for side in changed(slice(10))),
    }
    found = explanations(tmp_path, pairs)
    assert found["rows"] == {
        "kind": "rows",
        "summary": "3 rows changed",
        "count": 3,
        "ranges": [[5, 7], [899, 900]],
        "ops": [],
        "exact": False,
    }
    assert (found["columns"]["summary"], found["columns"]["ranges"]) == (
        "2 columns changed",
        [[0, 1], [299, 300]],
    )
    assert found["element"]["summary"] == "1 row changed"
    assert (found["every second"]["kind"], found["every second"]["count"]) == ("rows", 450)
    assert found["kernel"]["summary"] == "10 rows changed"
    assert not found["most"] or found["most"]["kind"] == "low_rank"


def test_rows_with_a_rank_a_cast_or_a_new_name(tmp_path):
    base, other = weight(384, 128), weight(384, 128)
    query, rows, twin = base.clone(), base.clone(), other.clone()
    query[128:256] += update(base[:128], torch.ones(4), 0.05)
    rows[:3] = torch.randn(3, 128)
    twin[0] = 1
    kernel = (base + update(base, torch.ones(2), 0.05)).reshape(384, 8, 4, 4)
    pairs = {
        "fused": (base.bfloat16(), query.bfloat16()),
        "cast": (base, rows.half()),
        "kernel": (base.reshape_as(kernel), kernel),
        "x": (other, twin),
        "y": (twin, other),
    }
    assert summaries(tmp_path, pairs) == {
        "fused": "128 rows changed, with rank 4",
        "cast": "3 rows changed; the rest agree in float16",
        "kernel": "rank 2",
        "x": "renamed to y",
        "y": "renamed to x",
    }


def test_nan_has_no_rank(tmp_path):
    base = weight(300, 64)
    tuned = base + update(base, torch.ones(2), 0.1)
    tuned[297, 60] = torch.nan
    assert summaries(tmp_path, {"w": (base, tuned)}) == {"w": None}
