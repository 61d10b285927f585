"""Files with one rank each, as sources and as outputs."""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import convert, files_in, messages, refusal, report

pytestmark = pytest.mark.usefixtures("here")

RECIPE = ("--recipe", "llama-tensor-parallel")
RANKS = "in/consolidated.<r>.pth"
PARAMS = {"dim": 32, "n_layers": 2, "n_heads": 8, "n_kv_heads": 4}
# Each weight's shape, and the axis that fairscale's layer for it cuts.
LAYER = {
    "attention.wq": ((32, 32), 0),
    "attention.wk": ((16, 32), 0),
    "attention.wv": ((16, 32), 0),
    "attention.wo": ((32, 32), 1),
    "feed_forward.w1": ((48, 32), 0),
    "feed_forward.w2": ((32, 48), 1),
    "feed_forward.w3": ((48, 32), 0),
    "attention_norm": ((32,), None),
    "ffn_norm": ((32,), None),
}


def llama(ranks, embedding_axis=1, vocabulary=40):
    """The state dict of each rank, always of the same model."""
    layout = {f"layers.{i}.{name}.weight": how for i in range(2) for name, how in LAYER.items()}
    layout["tok_embeddings.weight"] = ((vocabulary, 32), embedding_axis)
    layout |= {
        "output.weight": ((vocabulary, 32), 0),
        "norm.weight": ((32,), None),
        "rope.freqs": ((2,), None),
    }
    torch.manual_seed(0)
    states = [{} for _ in range(ranks)]
    for key, (shape, axis) in layout.items():
        whole = torch.randn(shape).bfloat16()
        for rank, state in enumerate(states):
            state[key] = (whole if axis is None else whole.chunk(ranks, axis)[rank]).clone()
    return states


def save(states, pattern=RANKS):
    for rank, state in enumerate(states):
        path = Path(pattern.replace("<r>", f"{rank:02}"))
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(state, path)
    Path("in/params.json").write_text(json.dumps(PARAMS))


def assert_saved(pattern, states):
    for rank, state in enumerate(states):
        torch.testing.assert_close(torch.load(pattern.replace("<r>", f"{rank:02}")), state, rtol=0, atol=0)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("before", "after"), [(2, 4), (4, 2), (2, 1)])
def test_to_other_ranks_and_to_a_whole(before, after, axis):
    save(llama(before, axis))
    assert not convert(RANKS, "out/consolidated.<r>.pth", *RECIPE, "--set", f"ranks={after}")["warnings"]
    assert_saved("out/consolidated.<r>.pth", llama(after, axis))
    assert len(files_in("out")) == after + 1 and json.loads(Path("out/params.json").read_text()) == PARAMS
    assert not convert("out/consolidated.<r>.pth", "whole/", *RECIPE)["warnings"]
    assert files_in("whole") == ["consolidated.00.pth", "params.json"]
    assert_saved("whole/consolidated.<r>.pth", llama(1))


@pytest.mark.parametrize(("vocabulary", "axis"), [(32000, 1), (128256, 0)])
def test_the_vocabulary_tells_the_embeddings_axis(vocabulary, axis):
    save(llama(1, vocabulary=vocabulary))
    convert("in", "out/consolidated.<r>.pth", *RECIPE, "--set", "ranks=2")
    assert_saved("out/consolidated.<r>.pth", llama(2, axis, vocabulary))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (["ranks=2"], "--set embedding_axis"),
        (["ranks=8", "embedding_axis=0"], "divide both"),
        (["ranks=3", "embedding_axis=0"], "divide both"),
        ([], "belong to no rank"),
    ],
)
def test_what_cannot_be_cut(settings, said):
    save(llama(1))
    sets = [word for setting in settings for word in ("--set", setting)]
    assert said in str(convert("in", "out/consolidated.<r>.pth", *RECIPE, *sets, status=1)["problems"])
    assert os.listdir() == ["in"]


def test_join_comes_before_the_recipe():
    options = ("--recipe", "llama-to-transformers", "--set", "context_length=64", "--set", "eos_token_id=2")
    save(llama(1))
    convert("in", "wanted/", *options)
    save(llama(4))
    assert not convert(RANKS, "out/", "--join", "llama-tensor-parallel", *options)["warnings"]
    assert files_in("out") == files_in("wanted")
    assert Path("out/config.json").read_text() == Path("wanted/config.json").read_text()
    torch.testing.assert_close(
        *(load_file(f"{f}/model.safetensors") for f in ("out", "wanted")), rtol=0, atol=0
    )
    joined = ("convert", RANKS, "--join", "llama-tensor-parallel", "--force")
    assert "also an input" in refusal(*joined, "-o", "in/consolidated.03.pth")


@pytest.mark.parametrize("how", ["--recipe", "--join"])
@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda state: state["layers.1.ffn_norm.weight"].add_(1), "untied"),
        (lambda state: state.pop("layers.1.feed_forward.w1.weight"), "requirement"),
        (lambda state: state.update({"output.weight": torch.ones(3, 32).bfloat16()}), "requirement"),
    ],
)
def test_ranks_that_do_not_belong_together(change, kind, how):
    states = llama(2)
    change(states[1])
    save(states)
    assert messages(convert(RANKS, "out.pth", how, "llama-tensor-parallel", status=1), kind)
    assert os.listdir() == ["in"]


def test_a_tensor_of_unknown_layout_stops():
    save([state | {"layers.0.attention.wq.bias": torch.ones(16)} for state in llama(2)])
    assert messages(convert(RANKS, "out.pth", *RECIPE, status=1), "unmatched")


@pytest.mark.parametrize(
    ("lost", "said"), [(0, "rank 0 is missing"), (2, "rank 2 is missing"), (3, "4 ranks")]
)
def test_a_missing_rank(lost, said):
    save(llama(4))
    os.remove(f"in/consolidated.0{lost}.pth")
    assert said in refusal("convert", RANKS, "-o", "out.pth", *RECIPE)


def test_a_part_is_never_taken_for_the_model():
    save(llama(2))
    assert RANKS in refusal("convert", "in", "-o", "out.pth")
    assert messages(convert(RANKS, "out.pth", status=1), "partial")
    assert "whole model" in refusal("match", RANKS, "in/consolidated.00.pth", "-o", "r.yaml")
    for rank in "10":
        assert RANKS in messages(convert(f"in/consolidated.0{rank}.pth", "out.pth", status=1), "partial")
    os.remove("in/consolidated.01.pth")
    assert messages(convert("in", "out.pth", status=1), "partial")
    assert report("inspect", "in")["warnings"] + report("inspect", "in")["problems"]


def test_ranks_that_are_named_one_by_one():
    save(llama(2))
    report("convert", *(f"rank{r}=in/consolidated.0{r}.pth" for r in "01"), "-o", "out.pth", *RECIPE)
    assert_saved("out.pth", llama(1))


def test_one_pipeline_stage_is_a_part():
    os.makedirs("in/mp_rank_00_001")
    torch.save({"model": {"w": torch.ones(2)}}, "in/mp_rank_00_001/model_optim_rng.pt")
    said = convert("in/mp_rank_00_001/model_optim_rng.pt", "out.pt", status=1)
    assert "pipeline stage" in messages(said, "partial")


def test_a_folder_for_each_rank():
    pattern = "in/mp_rank_<r>/model.pt"
    states = [{"w": torch.full((2,), float(rank))} for rank in range(12)]
    save([{"model": state, "step": 5} for state in states], pattern)
    assert messages(convert("in/mp_rank_00", "out.pt", status=1), "partial")
    assert pattern in refusal("inspect", "in")
    Path("r.yaml").write_text(
        "tensorgraft: 1\nrules:\n- {from: rank<r>/w, to: rank<n>/w, ops: [concat: {over: r}, "
        "split: {parts: 2, over: n}]}\noutput: {root: model, values: {step: 6}}\n"
    )
    convert(pattern, "out/mp_rank_<r>/model.pt")
    assert_saved("out/mp_rank_<r>/model.pt", states)
    convert(pattern, "out/mp_rank_<r>/model.pt", "--recipe", "r.yaml")
    assert sorted(os.listdir("out")) == ["mp_rank_00", "mp_rank_01"]
    halves = torch.cat([state["w"] for state in states]).chunk(2)
    assert_saved("out/mp_rank_<r>/model.pt", [{"model": {"w": half}, "step": 6} for half in halves])
    os.remove("in/mp_rank_11/model.pt")
    assert "mp_rank_11" in refusal("convert", pattern, "-o", "x.<r>.pt")


def test_ranks_among_other_files():
    save(llama(4))
    Path("notes.txt").write_text("mine")
    convert(RANKS, "part<r:1>.safetensors")
    four = sorted(os.listdir())
    assert four == ["in", "notes.txt", *(f"part{rank}.safetensors" for rank in range(4))]
    two = ("convert", RANKS, *RECIPE, "--set", "ranks=2", "-o")
    assert "--force" in refusal(*two, "part<r:1>.safetensors")
    assert "also an input" in refusal(*two, RANKS, "--force")
    assert sorted(os.listdir()) == four
    report(*two, "part<r:1>.safetensors", "--force")
    assert sorted(os.listdir()) == [
        "in",
        "notes.txt",
        "params.json",
        "part0.safetensors",
        "part1.safetensors",
    ]
    torch.testing.assert_close(load_file("part1.safetensors"), llama(2)[1], rtol=0, atol=0)
    report(*two, "in/two.<r>.pth")
    assert_saved("in/two.<r>.pth", llama(2))


@pytest.mark.parametrize("other", ["part1000.pt", "part3.pt", "part01.pt"])
def test_force_deletes_only_the_ranks_of_an_earlier_output(other):
    save(llama(2))
    Path(other).write_text("mine")
    assert other in refusal("convert", RANKS, "-o", "part<r:1>.pt", "--force")
    assert sorted(os.listdir()) == ["in", other]


@pytest.mark.parametrize(
    ("pattern", "root", "stated"),
    [
        ("in/mp_rank_<r>_model_states.pt", "module", {"mp_world_size": 2, "ds_version": "0.18.0"}),
        ("in/renamed<r>.pt", "module", {"mp_world_size": 2, "ds_version": "0.18.0"}),
        ("in/mp_rank_<r>/model.pt", "model", {"args": argparse.Namespace(tensor_model_parallel_size=2)}),
    ],
)
def test_ranks_that_state_their_number(pattern, root, stated):
    save([{root: {"a.w": part.clone()}} | stated for part in torch.arange(4.0).chunk(2)], pattern)
    Path("r.yaml").write_text("tensorgraft: 1\nrules: [{from: rank<r>/a.w, to: w, ops: [concat: {over: r}]}]")
    convert(pattern, "out.safetensors", "--recipe", "r.yaml")
    assert load_file("out.safetensors")["w"].tolist() == [0, 1, 2, 3]
    next(Path("in").glob("*01*")).rename("aside")
    assert "one of 2 ranks" in refusal("convert", pattern, "-o", "half.pt", "--recipe", "r.yaml")
    assert "one rank's" in messages(convert(pattern.replace("<r>", "00"), "half.pt", status=1), "partial")


FAIRSCALE_RANK = """
import os, sys, torch, torch.distributed as dist
from fairscale.nn.model_parallel import initialize, layers
from torch import nn
rank, ranks, embedding = int(sys.argv[1]), int(sys.argv[2]), getattr(layers, sys.argv[3])
meeting = "file://" + os.path.abspath(f"meeting{ranks}")
dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=ranks)
initialize.initialize_model_parallel(ranks)
# Each layer draws its whole weight, and keeps this rank's part.
torch.manual_seed(0)
column = lambda rows: layers.ColumnParallelLinear(32, rows, bias=False)
row = lambda columns: layers.RowParallelLinear(columns, 32, bias=False)
block = {
    "attention": nn.ModuleDict({"wq": column(32), "wk": column(16), "wv": column(16), "wo": row(32)}),
    "feed_forward": nn.ModuleDict({"w1": column(48), "w2": row(48), "w3": column(48)}),
}
model = {"tok_embeddings": embedding(40, 32), "layers": nn.ModuleList([nn.ModuleDict(block)])}
model |= {"norm": nn.RMSNorm(32), "output": column(40)}
os.makedirs(f"by{ranks}", exist_ok=True)
torch.save(nn.ModuleDict(model).state_dict(), f"by{ranks}/consolidated.0{rank}.pth")
dist.barrier()
"""


@pytest.mark.peers
@pytest.mark.parametrize(("embedding", "axis"), [("ParallelEmbedding", 1), ("VocabParallelEmbedding", 0)])
def test_the_ranks_are_those_of_fairscales_layers(embedding, axis):
    if not importlib.util.find_spec("fairscale"):
        pytest.skip("fairscale is not installed")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    jobs = [
        subprocess.Popen([sys.executable, "-c", FAIRSCALE_RANK, *place, embedding], env=environment)
        for place in ("01", "02", "12")
    ]
    try:
        assert [job.wait(300) for job in jobs] == [0, 0, 0]
    finally:
        for job in jobs:
            job.kill()
    convert("by2/consolidated.<r>.pth", "whole.pth", *RECIPE)
    assert_saved("whole.pth", [torch.load("by1/consolidated.00.pth")])
    sets = ("--set", "ranks=2", "--set", "heads=8", "--set", f"embedding_axis={axis}")
    convert("by1", "cut/consolidated.<r>.pth", *RECIPE, *sets)
    assert_saved("cut/consolidated.<r>.pth", [torch.load(f"by2/consolidated.0{rank}.pth") for rank in "01"])
