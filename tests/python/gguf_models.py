"""Tiny language models with trained tokenizers, for the checks of GGUF."""

import functools
import io
import json
from pathlib import Path

import gguf
import sentencepiece
import tokenizers
import torch
import transformers
from tokenizers import Regex, decoders, normalizers, pre_tokenizers, processors

PROMPT = "The quick brown fox converts 1,024 weights, and then it doesn't stop at the end of the line."
AWKWARD = (
    "Hello,  world!   It's 3.14159 or 1234567; I'LL say don't.\n\n\tdef f(x):\r\n        return x**2  # ok\n"
    "naïve café Übergröße ٣٤٥ Привет 你好，世界 こんにちは 🙂👍🏽 "
    "a\u00a0b <notatoken> path/to/\nfile CamelCaseWords   "
)
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }} ünï{{ eos_token }}\n{% endfor %}"
CORPUS = [PROMPT, AWKWARD, *Path(json.__file__).read_text().splitlines()]
ROWS = 640

WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
UPPER, LOWER, LEAD = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[^\r\n\p{L}\p{N}]?"
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
MARKS, MARKS_AND_SLASHES = r" ?[^\s\p{L}\p{N}]+[\r\n]*", r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
CASED = [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*"]
PATTERNS = {
    "llama-bpe": [WORDS, r"\p{N}{1,3}", MARKS, SPACES],
    "dbrx": [WORDS, r"\p{N}{1,3}", MARKS, SPACES],
    "qwen2": [WORDS, r"\p{N}", MARKS, SPACES],
    "tekken": [*CASED, r"\p{N}", MARKS_AND_SLASHES, SPACES],
    "gpt-4o": [*(word + CONTRACTION for word in CASED), r"\p{N}{1,3}", MARKS_AND_SLASHES, SPACES],
}
BYTE_LEVEL = ["gpt-2", "smollm", *PATTERNS]


def byte_level(kind):
    # Trained without any splitting, so that its merges cross words and a wrong pre-tokenizer shows.
    made = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=kind in ("llama-bpe", "tekken")))
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    made.pre_tokenizer = as_bytes
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=600, initial_alphabet=alphabet, max_token_length=5, show_progress=False
    )
    made.train_from_iterator(CORPUS + [AWKWARD] * 20, trainer)
    words = pre_tokenizers.ByteLevel(add_prefix_space=False)
    if kind in PATTERNS:
        steps = [pre_tokenizers.Split(Regex("|".join(PATTERNS[kind])), "isolated"), as_bytes]
    else:
        steps = [pre_tokenizers.Digits(individual_digits=True), words]
    made.pre_tokenizer = words if kind == "gpt-2" else pre_tokenizers.Sequence(steps)
    made.decoder = decoders.ByteLevel()
    if kind == "qwen2":
        made.normalizer = normalizers.NFC()
    made.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    made.add_tokens(["<think>", "two words"])
    if kind in ("llama-bpe", "tekken"):
        first = ("<|endoftext|>", made.token_to_id("<|endoftext|>"))
        made.post_processor = processors.TemplateProcessing("<|endoftext|> $A", special_tokens=[first])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=made, bos_token="<|endoftext|>", eos_token="<|im_end|>", chat_template=TEMPLATE
    )


@functools.cache
def sentencepiece_model(**options):
    written = io.BytesIO()
    usual = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=written,
        vocab_size=600,
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        character_coverage=0.99,
        num_threads=1,
        minloglevel=2,
        **usual | options,
    )
    return written.getvalue()


def pieces(kind):
    """`prepend` is Llama 2's and Phi-3's, `metaspace` Mistral's, and `gemma` adds no space."""
    model = sentencepiece.SentencePieceProcessor(model_proto=sentencepiece_model())
    vocab = {model.id_to_piece(i): i for i in range(len(model))}
    cuts = [(piece[:at], piece[at:]) for piece in vocab for at in range(1, len(piece))]
    merges = [cut for cut in cuts if cut[0] in vocab and cut[1] in vocab]
    made = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True))
    marks = normalizers.Replace(" ", "▁")
    if kind == "metaspace":
        made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        made.normalizer = (
            marks if kind == "gemma" else normalizers.Sequence([normalizers.Prepend("▁"), marks])
        )
    if kind == "gemma":
        made.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    made.decoder = decoders.Sequence(steps + ([] if kind == "gemma" else [decoders.Strip(" ", 1)]))
    made.add_special_tokens(["<unk>", "<s>", "</s>", "<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    added = ["<think>", "▁▁"] if kind == "gemma" else ["<think>"]
    made.add_tokens([tokenizers.AddedToken(token, normalized=False) for token in added])
    made.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=made, bos_token="<s>", eos_token="</s>", unk_token="<unk>", chat_template=TEMPLATE
    )


@functools.cache
def tokenizer_of(kind):
    return byte_level(kind) if kind in BYTE_LEVEL else pieces(kind)


SIZES = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 0.01,
    "rope_theta": 500.0,
}
EXPERTS = {"num_experts": 11, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
GEMMA = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 8}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LINEAR = {"rope_type": "linear", "factor": 3.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
FACTORS = {"short_factor": [1.0, 1.5, 2.0, 2.5, 3.0, 4.0], "long_factor": [2.0, 3.0, 5.0, 7.0, 9.0, 11.0]}
LONGROPE = {"rope_type": "longrope", "original_max_position_embeddings": 256}
LONGROPE |= {name: [*factors, 20.0, 30.0] for name, factors in FACTORS.items()}
# The model_type, the tokenizer, and what the config has besides the sizes.
MODELS = {
    "llama": ("llama", "prepend", {}),
    "llama-tied": ("llama", "smollm", {"tie_word_embeddings": True, "head_dim": 32}),
    "llama-biases": ("llama", "metaspace", {"attention_bias": True, "mlp_bias": True}),
    "llama-3": (
        "llama",
        "llama-bpe",
        {
            "rope_theta": 500000.0,
            "max_position_embeddings": 131072,
            "rope_scaling": LLAMA3 | {"original_max_position_embeddings": 8192},
        },
    ),
    "llama-3-short": (
        "llama",
        "llama-bpe",
        {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 64}},
    ),
    "llama-linear": ("llama", "prepend", {"rope_scaling": LINEAR}),
    "llama-yarn": ("llama", "prepend", {"rope_scaling": YARN | {"attention_factor": 1.4}}),
    "llama-longrope": ("llama", "dbrx", {"rope_scaling": LONGROPE}),
    "mistral": ("mistral", "tekken", {"head_dim": 32, "sliding_window": None}),
    "mixtral": ("mixtral", "metaspace", {"num_local_experts": 4}),
    "qwen2": ("qwen2", "qwen2", {"tie_word_embeddings": True, "rope_scaling": YARN}),
    "qwen2-moe": ("qwen2_moe", "qwen2", EXPERTS | {"shared_expert_intermediate_size": 128}),
    "qwen2-moe-tied": ("qwen2_moe", "qwen2", EXPERTS | {"tie_word_embeddings": True, "qkv_bias": False}),
    "qwen3": (
        "qwen3",
        "qwen2",
        {"head_dim": 32, "rope_scaling": YARN | {"mscale": 3.0, "mscale_all_dim": 0.5}},
    ),
    "qwen3-moe": ("qwen3_moe", "qwen2", EXPERTS | {"head_dim": 32, "norm_topk_prob": True}),
    "gemma2": ("gemma2", "gemma", GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 5.0}),
    "gemma2-scaled": (
        "gemma2",
        "gemma",
        GEMMA | {"query_pre_attn_scalar": 256, "rope_scaling": LINEAR},
    ),
    "gemma3": (
        "gemma3_text",
        "gemma",
        GEMMA | {"num_hidden_layers": 7, "rope_scaling": LINEAR},
    ),
    "gemma3-scaled": (
        "gemma3_text",
        "gemma",
        GEMMA
        | {"query_pre_attn_scalar": 9, "sliding_window_pattern": 2, "rope_local_base_freq": 50.0}
        | {"final_logit_softcapping": 3.0},
    ),
    "gemma2-all-full": ("gemma2", "gemma", GEMMA | {"layer_types": ["full_attention"] * 2}),
    "gemma3-all-sliding": ("gemma3_text", "gemma", GEMMA | {"sliding_window": 256, "rope_scaling": LINEAR}),
    "phi3": ("phi3", "prepend", {}),
    "phi3-longrope": (
        "phi3",
        "gpt-4o",
        {
            "partial_rotary_factor": 0.75,
            "original_max_position_embeddings": 256,
            "rope_scaling": {"type": "longrope"} | FACTORS,
        },
    ),
    "gpt2": ("gpt2", "gpt-2", {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 256}),
}


def save(name, folder, dtype=torch.float32, tokenizer=None, seed=0, saving=None, **changes):
    """Every weight is random and large enough to matter, norms and biases too."""
    model_type, kind, settings = MODELS[name]
    tokenizer = tokenizer_of(tokenizer or kind)
    ids = {
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": None,
    }
    settings = {"vocab_size": ROWS} | ({} if model_type == "gpt2" else SIZES) | ids | settings | changes
    config = transformers.AutoConfig.for_model(model_type, **json.loads(json.dumps(settings)))
    model = transformers.AutoModelForCausalLM.from_config(config)
    torch.manual_seed(seed)
    with torch.no_grad():
        for weight in model.parameters():
            weight.normal_(0, 0.15) if weight.ndim > 1 else weight.add_(torch.randn_like(weight) * 0.2)
    model.to(dtype).save_pretrained(folder, **saving or {})
    tokenizer.save_pretrained(folder)
    return Path(folder)


def load(folder):
    """With every weight in its place, in float32."""
    model, found = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(found.values()), found
    return model


def logits_of(folder, ids):
    with torch.no_grad():
        return load(folder)(torch.tensor([ids])).logits[0]


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def entries_of(path):
    """By the gguf package: each entry's types and value."""
    fields = gguf.GGUFReader(path).fields
    return {name: (field.types, field.contents()) for name, field in fields.items() if name[:5] != "GGUF."}


def values_of(path):
    return {name: value for name, (_, value) in entries_of(path).items()}


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
