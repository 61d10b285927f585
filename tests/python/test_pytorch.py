"""PyTorch files in all their forms, judged by torch."""

import argparse
import collections
import dataclasses
import datetime
import os
import pathlib
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from safetensors.torch import load_file
from support import assert_same_bits, convert, kinds, refusal, report
from torch import nn
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.jit._freeze import freeze
from torch.jit._script import script
from torch_tar import write_torch_tar
from torch_tensors import TORCH_DTYPES, assert_reads_as, assert_same_tree, random_bits, rewritten

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning"
)


def saved(thing, folder, name="source", **options):
    torch.save(thing, folder / name, **options)
    return folder / name


def recipe(folder, rules):
    (folder / "recipe.yaml").write_text(f"tensorgraft: 1\nrules: [{rules}]\n")
    return "--recipe", folder / "recipe.yaml"


def small_model():
    torch.manual_seed(0)
    model = nn.Sequential(
        collections.OrderedDict(
            embed=nn.Embedding(5, 4),
            block=nn.Sequential(nn.Linear(4, 4, bias=False), nn.ReLU(), nn.BatchNorm1d(4)),
            head=nn.Linear(4, 5),
        )
    )
    model.head.weight = model.embed.weight
    return model.eval()


def views():
    base = random_bits((4, 6, 5))
    return {
        "base": base,
        "permuted": base.permute(2, 0, 1),
        "slice": base[1:3, ::2, 1:],
        "row": base[2],
        "expanded": base[0, 0].expand(3, 5),
        "scalar": base[3, 2, 1],
        "empty": torch.empty(0, 3),
        "empty_view": base[:, 6:],
        "half": random_bits((3,), torch.bfloat16),
    }


def test_every_dtype_is_read_and_written(tmp_path):
    tensors = {str(dtype): random_bits((3, 4), dtype) for dtype in TORCH_DTYPES}
    assert_reads_as(saved(tensors, tmp_path), tensors, tmp_path, "pytorch")


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("is_zip", [True, False])
def test_views_in_every_protocol(tmp_path, protocol, is_zip):
    source = saved(views(), tmp_path, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    assert_reads_as(source, views(), tmp_path, "pytorch" if is_zip else "pytorch-legacy")


def rezipped(source, target, change=lambda name, data: data):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        new.mkdir("dossier é")
        for name in sorted(old.namelist(), reverse=True):
            inner = name.split("/", 1)[1]
            if (data := change(inner, old.read(name))) is not None:
                new.writestr(f"dossier é/{inner}", data)
    return target


def test_a_rezipped_file(tmp_path):
    tensors = views() | {"large": random_bits((700, 1000)).T}
    assert_reads_as(rezipped(saved(tensors, tmp_path), tmp_path / "re zipped é"), tensors, tmp_path)


def test_a_big_endian_file(tmp_path):
    def swap(name, data):
        if name.startswith("data/"):
            return np.frombuffer(data, "u4").byteswap().tobytes()
        return b"big" if name == "byteorder" else data

    tensors = {"real": torch.randn(3, 2).T, "complex": torch.randn(3, dtype=torch.complex64)}
    source = rezipped(saved(tensors, tmp_path), tmp_path / "big", swap)
    assert_same_tree(torch.load(source), tensors)
    assert_reads_as(source, tensors, tmp_path)


@pytest.mark.parametrize(("data", "cause"), [(bytes(8), "needs 16 bytes"), (None, "data/0' is missing")])
def test_a_short_or_absent_storage_is_refused(tmp_path, data, cause):
    source = saved({"w": torch.ones(4)}, tmp_path)
    broken = rezipped(source, tmp_path / "broken", lambda name, old: data if name == "data/0" else old)
    assert cause in refusal("inspect", broken)


def test_a_tar_file(tmp_path):
    write_torch_tar(tmp_path / "old")
    expected = torch.load(tmp_path / "old", weights_only=False)
    assert expected["b"].tolist() == [3, 4]
    assert_reads_as(tmp_path / "old", expected, tmp_path, "pytorch-legacy")


def test_pending_conjugation_and_negation(tmp_path):
    z = torch.randn(2, 3, dtype=torch.complex64)
    tensors = {"plain": z, "conj": z.conj(), "neg": z.clone().conj().imag}
    expected = {key: t.resolve_conj().resolve_neg() for key, t in tensors.items()}
    assert_reads_as(saved(tensors, tmp_path), expected, tmp_path)


def encoded_tensors():
    torch.manual_seed(1)
    dense = torch.randn(4, 6) * (torch.rand(4, 6) > 0.5)
    scales, zeros = torch.rand(6).double() / 10 + 0.01, torch.arange(6)
    hybrid = dense[..., None] * torch.ones(3)
    return {
        "qint8": torch.quantize_per_tensor(dense, 0.03, -2, torch.qint8),
        "quint8": torch.quantize_per_tensor(dense, 0.03, 128, torch.quint8).T,
        "qint32": torch.quantize_per_tensor(dense, 1e-6, 5, torch.qint32),
        "channels": torch.quantize_per_channel(dense, scales, zeros, 1, torch.qint8),
        "float_channels": torch.quantize_per_channel(
            dense, scales.float(), zeros.float() + 0.5, 1, torch.quint8
        ),
        "coo": dense.to_sparse(),
        "coo_hybrid": hybrid.to_sparse(2),
        "coo_repeats": torch.sparse_coo_tensor([[2, 0, 2]], [1.5, 2.0, 4.0], (4,)),
        "coo_integers": torch.sparse_coo_tensor([[1, 1]], [2**60 + 1, -3], (2,)),
        "coo_empty": torch.zeros(2, 2).to_sparse(),
        "csr": dense.to_sparse_csr(),
        "csc": hybrid.to_sparse_csc(dense_dim=1),
        "bsr": dense.to_sparse_bsr((2, 3)),
        "bsc_batched": torch.stack([dense, 2 * dense]).to_sparse_bsc((2, 2)),
    }


def values_of(tensor):
    return tensor.dequantize() if tensor.is_quantized else tensor.to_dense()


def test_quantised_and_sparse_tensors_are_decoded(tmp_path):
    tensors = encoded_tensors()
    source = saved(tensors, tmp_path)
    stored = {entry["key"]: entry["stored_as"] for entry in report("inspect", source)["tensors"]}
    assert (stored["channels"], stored["bsc_batched"]) == ("qint8", "sparse BSC")
    assert "changed" in kinds(convert(source, tmp_path / "out.safetensors"))
    for key, actual in load_file(tmp_path / "out.safetensors").items():
        torch.testing.assert_close(actual, values_of(tensors.pop(key)), rtol=0, atol=0, msg=key)
    assert not tensors


def test_quantised_and_sparse_tensors_stay_so_in_pytorch(tmp_path):
    tensors = encoded_tensors()
    back, said = rewritten(saved(tensors, tmp_path), tmp_path)
    assert not kinds(said)
    for key, tensor in tensors.items():
        assert (back[key].dtype, back[key].layout) == (tensor.dtype, tensor.layout)
        assert_same_bits(values_of(back[key]), values_of(tensor))


def test_packed_quantised_tensors(tmp_path):
    dense = torch.rand(3, 8)
    tensors = {str(d): torch.quantize_per_tensor(dense, 0.2, 1, d) for d in (torch.quint4x2, torch.quint2x4)}
    convert(saved(tensors, tmp_path), tmp_path / "out.safetensors")
    back = load_file(tmp_path / "out.safetensors")
    for key, tensor in tensors.items():
        assert_same_bits(back[key], tensor.dequantize())


def test_meta_tensors_have_shapes_and_no_values(tmp_path):
    source = saved(nn.Linear(3, 2, device="meta", dtype=torch.float16).state_dict(), tmp_path)
    listed = [(t["key"], t["dtype"], t["shape"]) for t in report("inspect", source)["tensors"]]
    assert listed == [("weight", "float16", [2, 3]), ("bias", "float16", [2])]
    assert convert(source, tmp_path / "out.pt", status=1)["problems"]


def test_a_training_checkpoint_comes_back_whole(tmp_path):
    model = small_model()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.tensor([1, 2])).sum().backward()
    optimizer.step()
    buffer = nn.Buffer(torch.ones(2))
    checkpoint = {
        "state_dict": model.state_dict(),
        "optimizer_states": [optimizer.state_dict()],
        "parameters": {
            "trained": model.head.bias,
            "frozen": nn.Parameter(torch.ones(1), False),
            "buffer": buffer,
        },
        "needs_gradient": torch.ones(2, requires_grad=True),
        "keys": {1: "int", "1": "text", (1, "a"): "tuple", None: 0, 2.5: 1, False: 2, b"\xff": 3, "a/b": 4},
        "plain": [(), [], {}, (1,), -(2**31) - 1, 2**70, -0.0, float("inf"), "é\0\ud800", "x" * 70_000],
        "long": tuple(range(5000)),
        "builtin": [b"\0\xff" * 5000, bytearray(b"ab"), {1, 2}, 1 + 2j, collections.Counter("aab")],
        "torch": [torch.Size([2, 3]), torch.float16, torch.device("cpu")],
    }
    source = saved(checkpoint, tmp_path)
    assert report("inspect", source)["root"] == "state_dict"
    back, said = rewritten(source, tmp_path)
    assert not kinds(said)
    assert_same_tree(back, checkpoint)
    weights = back["state_dict"]
    assert weights._metadata == checkpoint["state_dict"]._metadata
    assert weights["head.weight"].data_ptr() == weights["embed.weight"].data_ptr()


@dataclasses.dataclass(slots=True)
class Slotted:
    weight: torch.Tensor


class AttributeDict(dict):
    """As Lightning keeps its hyperparameters."""


class MirroredDict(dict):
    """As EasyDict keeps each item as an attribute too."""

    def __init__(self, **items):
        super().__init__(items)
        self.__dict__.update(items)


class Outer:
    class Inner(list):
        pass


class Keyworded:
    def __new__(cls, *, size):
        return super().__new__(cls)

    def __getnewargs_ex__(self):
        return (), {"size": 1}


Pair = collections.namedtuple("Pair", "first second")


@pytest.mark.parametrize("protocol", [2, 5])
def test_unknown_objects_are_shown_and_kept(tmp_path, protocol):
    checkpoint = {
        "args": argparse.Namespace(
            lr=0.1, sizes=[1, 2], mean=torch.ones(2), out=pathlib.PurePosixPath("/a/b")
        ),
        "hyper_parameters": AttributeDict(depth=3),
        "cfg": OmegaConf.create({"model": {"width": 8, "same": "${model.width}"}, "steps": [1, {"a": None}]}),
        "numpy": [
            np.arange(6.0).reshape(2, 3).T,
            np.float32(0.5),
            np.int64(7),
            np.array(["a", "bc"]),
            np.str_("é"),
        ],
        "others": [
            Slotted(torch.ones(1)),
            Pair(1, torch.ones(3)),
            Outer.Inner([1]),
            Keyworded(size=1),
            frozenset("a"),
        ],
        "when": datetime.datetime(2020, 1, 2),
        "counts": collections.defaultdict(list, a=[1]),
    }
    source = saved(checkpoint, tmp_path, pickle_protocol=protocol)
    shown = report("inspect", source)
    expected = {"args/lr": 0.1, "hyper_parameters/depth": 3, "cfg/model/width": 8, "cfg/steps/1/a": None}
    expected |= {"numpy/1": 0.5, "numpy/2": 7, "numpy/4": "é"}
    assert expected.items() <= shown["values"].items()
    keys = [tensor["key"] for tensor in shown["tensors"]]
    assert keys == ["args/mean", "numpy/0", "numpy/3", "others/0/weight", "others/1/args/1"]

    back, said = rewritten(source, tmp_path, weights_only=False)
    assert kinds(said) == {"weights_only"}
    assert back["cfg"].model.same == 8
    assert_same_tree(back, checkpoint)
    with pytest.raises(pickle.UnpicklingError):
        torch.load(tmp_path / "out.pt", weights_only=True)


def test_a_bare_tensor_stays_bare(tmp_path):
    source = saved(random_bits((2, 3)), tmp_path)
    assert [tensor["key"] for tensor in report("inspect", source)["tensors"]] == ["tensor"]
    assert_same_tree(rewritten(source, tmp_path)[0], random_bits((2, 3)))


def test_cycles_lead_to_the_new_containers(tmp_path):
    checkpoint = {"w": torch.ones(2), "list": []}
    checkpoint["list"] += [checkpoint, checkpoint, argparse.Namespace(owner=checkpoint)]
    back, _ = rewritten(saved(checkpoint, tmp_path), tmp_path, "--dtype", "float16", weights_only=False)
    assert back["w"].dtype == torch.float16
    assert back["list"][0] is back["list"][1] is back["list"][2].owner is back


def test_nothing_is_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    source = saved({"payload": Payload(), "w": torch.ones(1)}, tmp_path)
    assert "mkdir" in report("inspect", source)["values"]["payload"]
    said = convert(source, tmp_path / "out.pt")
    assert "mkdir" in str(said["warnings"])
    assert not (tmp_path / "ran").exists()


def test_changed_objects_hold_nothing_stale(tmp_path):
    checkpoint = {
        "args": argparse.Namespace(a=torch.ones(1), b=torch.ones(2), c=torch.ones(3)),
        "easy": MirroredDict(a=torch.ones(1), b=torch.ones(2)),
        "pair": Pair(1, torch.ones(3)),
        "array": np.ones(2, "f4"),
        "cfg": OmegaConf.create({"a": 1, "keep": 2}),
        "sparse": torch.ones(2).to_sparse(),
    }
    rules = "{from: <x>/a, to: <x>/z}, {drop: <x>/b}"
    source = saved(checkpoint, tmp_path)
    back, said = rewritten(
        source, tmp_path, "--dtype", "float16", *recipe(tmp_path, rules), weights_only=False
    )
    one, three = torch.ones(1).half(), torch.ones(3).half()
    assert_same_tree(back["args"], argparse.Namespace(z=one, c=three))
    assert_same_tree(back["easy"], MirroredDict(z=one))
    assert_same_tree(back["pair"], Pair(1, three))
    assert back["cfg"] == {"z": 1, "keep": 2}
    for key in ("array", "sparse"):
        assert_same_bits(back[key], torch.ones(2).half())
    assert all(f"'{key}'" in str(said["warnings"]) for key in ("array", "sparse", "cfg"))


def test_metadata_follows_renamed_keys(tmp_path):
    model = small_model()
    source = saved(nn.ModuleDict({"module": model}).state_dict(), tmp_path)
    back, _ = rewritten(source, tmp_path, *recipe(tmp_path, "{from: module.<k...>, to: <k>}"))
    assert_same_tree(back, model.state_dict())
    assert back._metadata == model.state_dict()._metadata


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_whole_module_has_state_dict_names(tmp_path, is_zip):
    model = small_model()
    source = saved(model, tmp_path, _use_new_zipfile_serialization=is_zip)
    assert "untied" in kinds(convert(source, tmp_path / "out.safetensors"))
    assert [tensor["key"] for tensor in report("inspect", source)["tensors"]] == list(model.state_dict())
    assert_same_tree(
        dict(sorted(load_file(tmp_path / "out.safetensors").items())),
        dict(sorted(model.state_dict().items())),
    )


def test_a_whole_module_takes_new_tensors(tmp_path):
    modules = {"model": small_model(), "lstm": nn.LSTM(2, 2)}
    back, _ = rewritten(saved(modules, tmp_path), tmp_path, "--dtype", "float64", weights_only=False)
    tokens, steps = torch.tensor([1, 3]), torch.randn(3, 2).double()
    assert_same_bits(back["model"](tokens), modules["model"].double()(tokens))
    assert back["model"].head.weight is back["model"].embed.weight
    assert back["lstm"]._flat_weights[0] is back["lstm"].weight_ih_l0
    assert_same_bits(back["lstm"](steps)[0], modules["lstm"].double()(steps)[0])


def test_a_renamed_module_becomes_a_state_dict(tmp_path):
    model = nn.Sequential(nn.Linear(2, 2))
    back, said = rewritten(saved(model, tmp_path), tmp_path, *recipe(tmp_path, "{from: 0.<p>, to: <p>}"))
    assert list(back) == ["weight", "bias"]
    assert "weights_only" not in kinds(said)
    assert_same_bits(back["weight"], model[0].weight)


def test_tensors_beyond_the_state_dict_are_told(tmp_path):
    model = nn.Linear(1, 1)
    model.register_buffer("cache", torch.ones(1), persistent=False)
    model.stride = torch.ones(1)
    model.history = [torch.ones(1), model.weight]
    shown = report("inspect", saved(model, tmp_path))
    assert [tensor["key"] for tensor in shown["tensors"]] == ["weight", "bias", "cache", "stride"]
    assert "leaves out: cache, stride" in str(shown["warnings"])
    assert "1 unlisted tensor" in str(shown["warnings"])


def test_torchscript(tmp_path):
    model = small_model()
    script(model).save(str(tmp_path / "script"))
    assert_reads_as(tmp_path / "script", model.state_dict(), tmp_path, "torchscript")


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_torchscript_with_dtypes_that_python_has_no_storage_class_for(tmp_path):
    model = nn.Identity()
    floats = ["float8_" + kind for kind in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")]
    for name in ["uint16", "uint32", "uint64", *floats, "float4_e2m1fn_x2", "complex32"]:
        model.register_buffer(f"a_{name}", torch.arange(16, dtype=torch.uint8).view(getattr(torch, name)))
    script(model).save(str(tmp_path / "script"))
    assert_reads_as(tmp_path / "script", model.state_dict(), tmp_path, "torchscript")


def test_torchscript_has_no_second_names_for_its_state(tmp_path):
    model = nn.ModuleDict({"rnn": nn.LSTM(2, 3), "norm": nn.BatchNorm1d(3)})
    model.norm.alias = model.norm.running_mean
    script(model).save(str(tmp_path / "script"))
    assert_reads_as(tmp_path / "script", model.state_dict(), tmp_path, "torchscript")
    assert not report("inspect", tmp_path / "script")["warnings"]

    model.norm.table = torch.ones(2)
    script(model).save(str(tmp_path / "script"))
    found = report("inspect", tmp_path / "script")
    assert {tensor["key"] for tensor in found["tensors"]} == {*model.state_dict(), "norm.table"}
    assert "leaves out: norm.table" in str(found["warnings"])


@pytest.mark.parametrize("is_inside", [False, True])
@pytest.mark.parametrize(
    "wrap", [lambda x: torch.compile(x, backend="eager"), torch.fx.symbolic_trace], ids=["compiled", "fx"]
)
def test_compiled_and_traced_modules(tmp_path, wrap, is_inside):
    model = wrap(nn.Sequential(nn.Linear(2, 3), nn.LayerNorm(3)))
    model = nn.Sequential(model, nn.Linear(3, 1)) if is_inside else model
    source = saved(model, tmp_path)
    found = report("inspect", source)
    assert [tensor["key"] for tensor in found["tensors"]] == list(model.state_dict())
    assert not found["warnings"]
    convert(source, tmp_path / "out.pt", "--dtype", "float64")
    back = torch.load(tmp_path / "out.pt", weights_only=False)
    assert_same_tree(
        dict(back.state_dict()), {key: value.double() for key, value in model.state_dict().items()}
    )


def test_frozen_torchscript(tmp_path):
    model = nn.Linear(3, 2).eval()
    freeze(script(model)).save(str(tmp_path / "frozen"))
    back, _ = rewritten(tmp_path / "frozen", tmp_path)
    assert_same_tree(
        sorted(back["constants"].values(), key=torch.numel), [model.bias.data, model.weight.data]
    )


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_tensors_in_a_plain_pickle(tmp_path, protocol):
    tensors = views() | {"large": random_bits((100, 300))}
    (tmp_path / "plain").write_bytes(pickle.dumps(tensors, protocol))
    assert_reads_as(tmp_path / "plain", tensors, tmp_path, "pickle")


SAVE_ON_FOUR_RANKS = """
import os, sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

def save(rank):
    store = dist.FileStore(sys.argv[1] + ".store", 4)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=4)
    mesh = init_device_mesh("cpu", (2, 2))
    whole = torch.arange(35.0).reshape(5, 7)
    ways = {"grid": [Shard(0), Shard(1)], "columns": [Shard(1), Shard(1)], "copies": [Replicate(), Shard(0)]}
    model = {name + ".weight": distribute_tensor(whole, mesh, way) for name, way in ways.items()}
    model["few"] = distribute_tensor(whole[:1].bfloat16(), mesh, [Shard(0), Shard(0)])
    others = {"step": 7, "groups": [{"lr": 0.5, "count": torch.tensor(3)}], "none": torch.empty(0, 2)}
    dcp.save({"model": model} | others, checkpoint_id=sys.argv[1])

torch.multiprocessing.start_processes(save, nprocs=4, start_method="fork")
"""


def test_a_distributed_checkpoint_is_put_together(tmp_path):
    folder = tmp_path / "dcp"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [sys.executable, "-c", SAVE_ON_FOUR_RANKS, folder], check=True, timeout=300, env=environment
    )
    dcp_to_torch_save(folder, tmp_path / "expected.pt")
    expected = torch.load(tmp_path / "expected.pt")
    assert expected["model"]["grid.weight"].tolist() == torch.arange(35.0).reshape(5, 7).tolist()
    assert report("inspect", folder)["format"] == "pytorch-distributed"
    assert_same_tree(rewritten(folder, tmp_path)[0], expected)

    (folder / "__2_0.distcp").unlink()
    assert "__2_0.distcp is missing" in refusal("inspect", folder)
    (folder / ".metadata").unlink()
    assert ".metadata is missing" in refusal("inspect", folder)


@pytest.mark.large
def test_past_four_gibibytes(tmp_path):
    row = random_bits((1 << 20,), torch.int32)
    huge = row.expand(1025, -1) + torch.arange(1025, dtype=torch.int32)[:, None]
    source = saved({"huge": huge, "after": row}, tmp_path)
    del huge
    for name in ("a.npz", "b.safetensors", "c.pt"):
        convert(source, tmp_path / name)
        source.unlink()
        source = tmp_path / name
        if zipfile.is_zipfile(source):
            assert zipfile.ZipFile(source).testzip() is None
    back = torch.load(source, weights_only=True, mmap=True)
    assert torch.equal(back["after"], row)
    assert back["huge"].shape == (1025, 1 << 20)
    assert all(torch.equal(line, row + i) for i, line in enumerate(back["huge"]))
    source.unlink()
