"""One small language model, written twice. The two rotate other pairs of a head's channels."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

VOCABULARY, LENGTH, WIDTH, HEADS, LAYERS = 48, 16, 24, 2, 3
HEAD_SIZE = WIDTH // HEADS


def linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


def angles() -> Tensor:
    return torch.arange(LENGTH)[:, None] * 100.0 ** (torch.arange(0, HEAD_SIZE, 2) / -HEAD_SIZE)


def in_heads(x: Tensor) -> Tensor:
    return x.unflatten(-1, (HEADS, HEAD_SIZE)).transpose(1, 2)


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2).flatten(2)


def rotate_neighbours(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x[..., 0::2], x[..., 1::2]
    return torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1).flatten(-2)


def rotate_halves(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, dim=-1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], dim=-1)


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.RMSNorm(WIDTH, eps=1e-6)
        self.attn = nn.ModuleDict({"qkv": linear(WIDTH, 3 * WIDTH), "proj": linear(WIDTH, WIDTH)})
        self.norm2 = nn.RMSNorm(WIDTH, eps=1e-6)
        self.mlp = nn.ModuleDict({"fc1": linear(WIDTH, 2 * WIDTH), "fc2": linear(2 * WIDTH, WIDTH)})

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        query, key, value = map(in_heads, self.attn["qkv"](self.norm1(x)).chunk(3, dim=-1))
        query, key = (rotate_neighbours(part, cos, sin) for part in (query, key))
        x = x + self.attn["proj"](attend(query, key, value))
        mixed: Tensor = self.mlp["fc2"](gelu(self.mlp["fc1"](self.norm2(x))))
        return x + mixed


class Original(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH, eps=1e-6)
        self.head = linear(WIDTH, VOCABULARY)

    def forward(self, ids: Tensor) -> Tensor:
        x, turns = self.tokens(ids), angles()
        cos, sin = turns.cos(), turns.sin()
        for block in self.blocks:
            x = block(x, cos, sin)
        logits: Tensor = self.head(self.norm(x))
        return logits


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.RMSNorm(WIDTH, eps=1e-6)
        self.attention = nn.ModuleDict(
            {part: linear(WIDTH, WIDTH) for part in ("query", "key", "value", "output")}
        )
        self.norm2 = nn.RMSNorm(WIDTH, eps=1e-6)
        self.mlp = nn.ModuleDict({"fc1": linear(WIDTH, 2 * WIDTH), "fc2": linear(2 * WIDTH, WIDTH)})

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        normed = self.norm1(x)
        query, key, value = (in_heads(self.attention[part](normed)) for part in ("query", "key", "value"))
        query, key = (rotate_halves(part, cos, sin) for part in (query, key))
        x = x + self.attention["output"](attend(query, key, value))
        mixed: Tensor = self.mlp["fc2"](gelu(self.mlp["fc1"](self.norm2(x))))
        return x + mixed


class Rewrite(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embeddings = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.final_norm = nn.RMSNorm(WIDTH, eps=1e-6)
        self.classifier = linear(WIDTH, VOCABULARY)

    def forward(self, ids: Tensor) -> Tensor:
        x, turns = self.embeddings(ids), angles()
        cos, sin = turns.cos(), turns.sin()
        for layer in self.layers:
            x = layer(x, cos, sin)
        logits: Tensor = self.classifier(self.final_norm(x))
        return logits
