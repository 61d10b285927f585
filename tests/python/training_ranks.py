"""Saves one job's state on four CPU ranks in each of torch's ways: `python training_ranks.py FOLDER`."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed._shard import sharded_tensor, sharding_spec
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def network(seed=0, sizes=(6, 9, 5)):
    torch.manual_seed(seed)
    first, hidden, last = sizes
    model = nn.Sequential(nn.Linear(first, hidden), nn.Linear(hidden, last), nn.Linear(hidden, last))
    model[2].weight = model[1].weight
    model.register_buffer("table", torch.rand(3))
    return model


def even_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 32), nn.Linear(32, 8))


def grid():
    return torch.arange(35.0).reshape(5, 7)


def large():
    """Past what is unpacked in memory."""
    return (torch.arange(9_000_000) % 1001).float().reshape(3000, 3000)


GRID_WAYS = {
    "grid": [Shard(0), Shard(1)],
    "columns": [Shard(1), Shard(1)],
    "copies": [Replicate(), Shard(0)],
    "whole": [Replicate(), Replicate()],
}


def save(rank, top):
    os.chdir(top)
    dist.init_process_group("gloo", store=dist.FileStore("store", 4), rank=rank, world_size=4)
    line = init_device_mesh("cpu", (4,))
    square = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))

    def each(folder, state, name="rank{}.pt"):
        Path(folder).mkdir(exist_ok=True)
        torch.save(state, Path(folder, name.format(rank)))

    model = fully_shard(network(), mesh=line)
    optimizer = torch.optim.Adam(model.parameters())
    weights, moments = get_state_dict(model, optimizer)
    each("fsdp", weights, "model_world_size_4_rank_{}.pt")
    each("fsdp", moments, "optim_world_size_4_rank_{}.pt")
    each("job", {"model": weights, "optimizer": moments, "step": 1})
    each("later", {"model": weights, "optimizer": moments, "step": 2})
    each("hsdp", fully_shard(network(), mesh=square).state_dict())
    each("reseeded", fully_shard(network(1), mesh=square).state_dict())
    each("wider", fully_shard(network(sizes=(6, 10, 5)), mesh=line).state_dict())
    both = even_network()
    parallelize_module(both, square["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
    each("fsdp_tp", fully_shard(both, mesh=square["dp"]).state_dict())
    each("grids", {name: distribute_tensor(grid(), square, way) for name, way in GRID_WAYS.items()})
    each("stages", {f"stage{rank // 2}": distribute_tensor(grid() + rank // 2, square["tp"], [Shard(0)])})
    each("terms", {"w": DTensor.from_local(grid(), line, [Partial()]), "b": weights["0.bias"]})
    chunks = sharding_spec.ChunkShardingSpec(1, [f"rank:{owner}/cpu" for owner in (2, 0, 1, 2)])
    sharded = sharded_tensor.empty(chunks, 5, 7)
    for shard in sharded.local_shards():
        shard.tensor.copy_(grid().narrow(1, shard.metadata.shard_offsets[1], shard.tensor.shape[1]))
    each("sharded", {"w": sharded})

    # safetensors refuses tensors that share memory.
    weights = {key: tensor.clone() for key, tensor in weights.items()}
    state = {"app": {"model": weights, "optim": moments}, "step": 1}
    dcp.save(state, checkpoint_id="dcp")
    dcp.save(weights | {"optimizer": moments, "train_state": {"step": 1}}, checkpoint_id="loose")
    dcp.save(state, checkpoint_id="by_rank", use_collectives=False)
    dcp.save(state | {"step": 2}, checkpoint_id="by_rank_later", use_collectives=False)
    as_safetensors = {"serialization_format": SerializationFormat.SAFETENSORS}
    dcp.save(state, storage_writer=dcp.FileSystemWriter("safetensors", **as_safetensors))
    dcp.save(state, storage_writer=dcp.FileSystemWriter("zstd", _extensions=[ZStandard()]))
    columns = {"w": distribute_tensor(large(), line, [Shard(1)], src_data_rank=None)}
    dcp.save(columns, storage_writer=dcp.FileSystemWriter("zstd_large", _extensions=[ZStandard()]))
    dcp.save({"stack": [torch.full((i + 1,), i) for i in range(12)] + [{}, {"a": 1}]}, checkpoint_id="list")

    even = fully_shard(even_network(), mesh=line).state_dict()
    dcp.save(even, checkpoint_id="even_dcp")
    parts = {key: int(key[0]) + 1 for key in even}
    dcp.save(weights, storage_writer=dcp.HuggingFaceStorageWriter("pieces", save_distributed=True))
    dcp.save(even, storage_writer=dcp.HuggingFaceStorageWriter("even", parts, save_distributed=True))
    writer = dcp.HuggingFaceStorageWriter("consolidated", save_distributed=True, enable_consolidation=True)
    dcp.save(even, storage_writer=writer)
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.multiprocessing.start_processes(save, (sys.argv[1],), nprocs=4, start_method="fork")
