"""What sentence-transformers does after the transformer at the top of its folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .errors import Refusal
from .folders import read_json
from .model import Arguments

# In the order in which the library joins them, with the flags of its older configs.
POOLING_FLAGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}


def pooled(mode: str, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    if mode == "max":
        return states.masked_fill(mask == 0, -torch.inf).amax(1)
    if mode in ("cls", "lasttoken"):
        rank = (mask.cumsum(1) if mode == "cls" else mask.flip(1).cumsum(1).flip(1)) * mask
        return (states * (rank == 1)).sum(1)
    if mode == "weightedmean":
        mask = mask * torch.arange(1, states.shape[1] + 1)[:, None]
    count = mask.sum(1)
    return (states * mask).sum(1) / (count.sqrt() if mode == "mean_sqrt_len_tokens" else count)


def sentence_embedding(folder: Path) -> Callable[[Any, Arguments], Any] | None:
    """Adds that output. None for a folder of plain transformers."""
    if not (folder / "modules.json").exists():
        return None
    listed = read_json(folder / "modules.json")
    kinds = [one["type"].rpartition(".")[2] for one in listed]
    is_own = all(one["type"].startswith("sentence_transformers.") for one in listed)
    if not is_own or kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise Refusal(
            f"its modules are {', '.join(kinds)}, and only a transformer with pooling can be built from a "
            "folder; load the SentenceTransformer in a FILE.py:NAME"
        )
    config = read_json(folder / listed[1]["path"] / "config.json")
    modes = config.get("pooling_mode") or [
        mode for mode, flag in POOLING_FLAGS.items() if config.get(f"pooling_mode_{flag}", mode == "mean")
    ]
    modes = [modes] if isinstance(modes, str) else modes
    if not modes or not set(modes) <= set(POOLING_FLAGS):
        raise Refusal(f"its pooling, {modes}, is unknown; load the SentenceTransformer in a FILE.py:NAME")

    def finish(output: Any, arguments: Arguments) -> Any:
        states = output["last_hidden_state"]
        mask = arguments.get("attention_mask", torch.ones(states.shape[:2])).float()[..., None]
        embedding = torch.cat([pooled(mode, states, mask) for mode in modes], 1)
        if "Normalize" in kinds:
            embedding = torch.nn.functional.normalize(embedding)
        return {**output, "sentence_embedding": embedding}

    return finish
