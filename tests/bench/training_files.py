"""Has CPU ranks save one model into FOLDER/source: `training_files.py KIND FOLDER GIGABYTES RANKS`.

FOLDER/whole.safetensors is the model before it was sharded.
"""

import os
import sys
from pathlib import Path

os.environ |= {"DS_ACCELERATOR": "cpu", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

WIDTH = 1024


def build(gigabytes):
    torch.manual_seed(0)
    blocks = max(1, round(gigabytes * 1e9 / (32 * WIDTH**2)))
    sizes = [(WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)] * blocks
    return nn.Sequential(*(nn.Linear(*size) for size in sizes))


def save_with_deepspeed(model, stage, source):
    import deepspeed

    # Gloo does the work of this extension, which would be compiled on first use.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    zero = {"stage": stage, "reduce_bucket_size": 1000}
    config = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": zero}
    engine, *_ = deepspeed.initialize(
        model=model, optimizer=torch.optim.Adam(model.parameters()), config=config
    )
    engine.save_checkpoint(source)


def save(rank, kind, folder, model, ranks):
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(ranks)}
    store = dist.FileStore(str(folder / "store"), ranks)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks)
    source = folder / "source"
    if kind.startswith("zero"):
        save_with_deepspeed(model, int(kind[-1]), source)
    else:
        state = fully_shard(model, mesh=init_device_mesh("cpu", (ranks,))).state_dict()
        if kind == "dcp":
            dcp.save(state, checkpoint_id=source)
        else:
            torch.save(state, source / f"rank{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    kind, folder, gigabytes, ranks = sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])
    if kind.startswith("zero"):
        import deepspeed  # noqa: F401 (once, for all ranks)
    (folder / "source").mkdir()
    model = build(gigabytes)
    save_file(model.state_dict(), folder / "whole.safetensors")
    torch.multiprocessing.start_processes(save, (kind, folder, model, ranks), ranks, start_method="fork")
