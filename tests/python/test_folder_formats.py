"""Orbax and torch.distributed.checkpoint as outputs, restored by their own libraries."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import orbax.checkpoint as ocp
import pytest
import torch
import torch.distributed.checkpoint as dcp
from arrays import FLOAT8_DTYPES, NUMPY_DTYPES, assert_same_arrays, random_array
from flax.serialization import msgpack_serialize
from safetensors.numpy import save_file
from support import assert_same_bits, convert, files_in, messages, refusal, report, run
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore:torch.distributed is")]

ORBAX = ("--format", "orbax")
DCP = ("--format", "pytorch-distributed")
WHOLE = ("--root", "/")
SMALL = np.arange(6, dtype="float32").reshape(2, 3)


def restore(path):
    return ocp.PyTreeCheckpointer().restore(os.path.abspath(path))


def python(script, *arguments, **environment):
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | environment
    return subprocess.Popen([sys.executable, "-c", script, *arguments], env=environment)


def test_orbax_restores_every_dtype_and_leaf():
    arrays = {name: random_array(name) for name in [*NUMPY_DTYPES, "bfloat16", *FLOAT8_DTYPES]}
    odd = {name: SMALL + at for at, name in enumerate(["a/b", "../up", "checkpoint", "it's", "é" * 300, ""])}
    plain = {"step": -7, "rate": 0.5, "on": True, "name": "vit", "a/b": "c", "none": None, "map": {}}
    tree = {"params": arrays, "list": [SMALL + at for at in range(12)], "scalar": np.array(2.5), **odd}
    tree |= {"empty": np.zeros((0, 3), "float32"), "plain": plain | {"sizes": [1, 2], "nothing": []}}
    Path("in.msgpack").write_bytes(msgpack_serialize(tree))
    said = convert("in.msgpack", "out", *ORBAX, *WHOLE)
    assert (said["format"], said["warnings"]) == ("orbax", [])
    assert sorted(said["files"]) == [f"out/{path}" for path in files_in("out")]
    restored = restore("out")
    assert_same_arrays(restored, tree)
    assert restored["plain"] == tree["plain"] and restored["plain"]["on"] is True
    assert isinstance(restored["list"], list)
    assert report("inspect", "out")["values"] == report("inspect", "in.msgpack")["values"]


def test_orbax_restores_chunks_onto_two_devices():
    # Two chunks, of which the last is not full.
    np.savez("in.npz", **{"params/table": np.arange(2051 * 4100, dtype="int32").reshape(2051, 4100)})
    Path("run/5").mkdir(parents=True)
    convert("in.npz", "run/5/default", *ORBAX, *WHOLE)
    script = """
import os, jax, numpy as np, orbax.checkpoint as ocp
sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ["x"]), jax.P(None, "x"))
wanted = {"params": {"table": jax.ShapeDtypeStruct((2051, 4100), "int32", sharding=sharding)}}
direct = ocp.StandardCheckpointer().restore(os.path.abspath("run/5/default"), wanted)
manager = ocp.CheckpointManager(os.path.abspath("run"))
managed = manager.restore(manager.latest_step(), args=ocp.args.StandardRestore(wanted))
for tree in direct, managed:
    table = tree["params"]["table"]
    assert [shard.data.shape for shard in table.addressable_shards] == [(2051, 2050)] * 2
    assert np.array_equal(table, np.load("in.npz")["params/table"])
"""
    assert python(script, XLA_FLAGS="--xla_force_host_platform_device_count=2").wait(300) == 0
    run("diff", "in.npz", "run/5/default")


def test_torch_loads_every_dtype_and_leaf():
    dtypes = (
        "bool uint8 int8 int16 uint16 int32 int64 float16 bfloat16 float32 float64 complex64 float8_e4m3fn"
    )
    model = {name: (torch.rand(3, 5) * 9).to(getattr(torch, name)) for name in dtypes.split()}
    model |= {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3), "turned": torch.rand(4, 6).T}
    model |= {"a.parameter": torch.nn.Parameter(torch.rand(2)), "tied": model["float32"]}
    groups = [{"lr": 0.1, "betas": (0.9, 0.99), "params": [0, 1], "fused": None}]
    state = {"model": model, "optim": {"state": {0: {"m": torch.rand(2)}}, "groups": groups}, "name": "é"}
    state["list"] = [torch.rand(1), 3]
    torch.save(state, "in.pt")
    assert not convert("in.pt", "out", *DCP, *WHOLE)["warnings"]

    dcp.save(state, checkpoint_id="theirs", no_dist=True)
    ours, theirs = (dcp.FileSystemReader(path).read_metadata() for path in ("out", "theirs"))
    assert ours.planner_data == theirs.planner_data
    assert ours.storage_data.keys() == theirs.storage_data.keys()
    dcp_to_torch_save("out", "back.pt")
    back = torch.load("back.pt")
    for name, tensor in model.items():
        assert_same_bits(back["model"][name], tensor)
    assert (back["optim"]["groups"], back["name"], back["list"]) == (groups, "é", state["list"])
    assert_same_bits(back["optim"]["state"]["0"]["m"], state["optim"]["state"][0]["m"])
    assert report("inspect", "out")["values"] == report("inspect", "theirs")["values"]


def test_torch_loads_onto_two_ranks():
    torch.save({"model": {"rows": torch.rand(7, 4), "columns": torch.rand(3, 8)}, "step": 9}, "in.pt")
    convert("in.pt", "out/", *DCP, "--keep-rest")
    script = """
import os, sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Shard, init_device_mesh, zeros
rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method="file://" + os.path.abspath("meeting"), rank=rank, world_size=2)
mesh, wanted, axes = init_device_mesh("cpu", (2,)), torch.load("in.pt")["model"], {"rows": 0, "columns": 1}
model = {k: zeros(*wanted[k].shape, device_mesh=mesh, placements=[Shard(axis)]) for k, axis in axes.items()}
state = {"model": model, "step": 0}
dcp.load(state, checkpoint_id="out")
assert state["step"] == 9
for key, axis in axes.items():
    assert torch.equal(model[key].to_local(), wanted[key].chunk(2, axis)[rank])
dist.barrier()
dist.destroy_process_group()
"""
    ranks = [python(script, rank, GLOO_SOCKET_IFNAME="lo") for rank in "01"]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize("format_", [ORBAX, DCP])
def test_keys_that_dots_make_one_are_refused(format_):
    torch.save({"a.b": torch.ones(1), "a": {"b": torch.zeros(1)}}, "in.pt")
    assert "'a/b'" in messages(convert("in.pt", "out", *format_, *WHOLE, status=1), "unsupported")
    assert os.listdir() == ["in.pt"]


@pytest.mark.parametrize("ocdbt", [False, True])
def test_an_orbax_checkpoint_is_replaced_whole(ocdbt):
    import jax

    old = {"old": {"w": jax.numpy.ones(3)}, "name": "old"}
    ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_ocdbt=ocdbt)).save(os.path.abspath("out"), old)
    save_file({"w": SMALL}, "in.safetensors")
    assert "--force" in refusal("convert", "in.safetensors", "-o", "out", *ORBAX)
    assert "also an input" in refusal("convert", "out", "-o", "out", *ORBAX, "--force")
    convert("in.safetensors", "out", *ORBAX)
    convert("in.safetensors", "fresh", *ORBAX)
    assert subprocess.run(["diff", "-r", "out", "fresh"]).returncode == 0
    assert_same_arrays(restore("out"), {"w": SMALL})


@pytest.mark.parametrize(("format_", "other"), [(ORBAX, DCP), (DCP, ORBAX)])
def test_other_files_are_never_replaced_nor_mixed_in(format_, other):
    save_file({"w": SMALL}, "in.safetensors")
    convert("in.safetensors", "out", *format_)
    before = files_in("out")
    assert "folder of its own" in refusal("convert", "in.safetensors", "-o", "out", *other, "--force")
    Path("out/notes.txt").write_text("mine")
    assert "notes.txt" in refusal("convert", "in.safetensors", "-o", "out", *format_, "--force")
    assert files_in("out") == sorted([*before, "notes.txt"])


@pytest.mark.parametrize("format_", [ORBAX, DCP])
def test_a_problem_in_the_values_leaves_the_old_checkpoint(format_):
    save_file({"w": SMALL}, "old.safetensors")
    save_file({"w": SMALL * 1e6}, "new.safetensors")
    convert("old.safetensors", "out", *format_)
    assert messages(convert("new.safetensors", "out", *format_, "--dtype", "float16", status=1), "values")
    run("diff", "old.safetensors", "out")
    assert sorted(os.listdir()) == ["new.safetensors", "old.safetensors", "out"]


def test_the_shards_of_more_ranks_go():
    dcp.save(
        {"a": torch.ones(2), "b": torch.ones(2)}, storage_writer=dcp.FileSystemWriter("out", thread_count=2)
    )
    assert len(files_in("out")) == 3
    save_file({"w": SMALL}, "in.safetensors")
    convert("in.safetensors", "out", *DCP)
    assert files_in("out") == [".metadata", "__0_0.distcp"]


def test_an_unknown_format():
    save_file({"w": SMALL}, "in.safetensors")
    assert "orbax or pytorch-distributed" in refusal(
        "convert", "in.safetensors", "-o", "out", "--format", "x"
    )


@pytest.mark.parametrize("use_ocdbt", [True, False])
def test_orbax_on_the_hub(mock, use_ocdbt):
    checkpointer = ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_ocdbt=use_ocdbt))
    checkpointer.save(os.path.abspath("run/5"), {"dense": {"kernel": SMALL}})
    convert(mock.upload("run"), "out", *ORBAX)
    assert_same_arrays(restore("out"), {"dense": {"kernel": SMALL}})
    run("diff", mock.upload("out"), "run/5")
