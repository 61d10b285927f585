"""Tiny tuned language models, for the checks of merging."""

import copy
from pathlib import Path

import torch
import transformers
import yaml
from safetensors.torch import load_file
from support import report
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers

WORDS = [f"w{number}" for number in range(38)]
SIZES = dict(hidden_size=64, intermediate_size=96, num_hidden_layers=4, num_attention_heads=4)


def save_tokenizer(folder, words=WORDS, added=(), **settings):
    """`added` are special. Returns the ids by token."""
    tokens = [*words[:1], "<s>", "</s>", *words[1:]]
    core = Tokenizer(models.BPE({token: at for at, token in enumerate(tokens)}, [], ignore_merges=True))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    core.add_special_tokens([AddedToken(token, special=True) for token in added])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, **{"bos_token": "<s>", "eos_token": "</s>"} | settings
    )
    tokenizer.save_pretrained(folder)
    return tokenizer.get_vocab()


def new_model(kind="llama", **fields):
    torch.manual_seed(0)
    fields = SIZES | dict(vocab_size=40, num_key_value_heads=2, bos_token_id=1, eos_token_id=2) | fields
    config = transformers.AutoConfig.for_model(kind, **{"tie_word_embeddings": False} | fields)
    return transformers.AutoModelForCausalLM.from_config(config)


def tuned(base, seed):
    """Its changes share a direction with those of the other seeds, as real ones do."""
    model = copy.deepcopy(base)
    for generator in (torch.Generator().manual_seed(1000), torch.Generator().manual_seed(seed)):
        for weight in model.parameters():
            weight.data += 0.01 * torch.randn(weight.shape, generator=generator)
    return model


def save(model, folder, dtype=torch.float32, **tokenizer):
    copy.deepcopy(model).to(dtype).save_pretrained(folder)
    return save_tokenizer(folder, **tokenizer)


def save_family(top, base, dtype=torch.float32):
    save(base, Path(top) / "base", dtype)
    for seed, name in enumerate("abc"):
        save(tuned(base, seed), Path(top) / name, dtype)


def weights(folder):
    return {
        key: value for file in Path(folder).glob("*.safetensors") for key, value in load_file(file).items()
    }


def merge(*arguments, output="out/", status=0):
    return report("merge", *arguments, "-o", output, "--force", status=status)


def merge_config(config, *arguments, **options):
    Path("merge.yml").write_text(config if isinstance(config, str) else yaml.safe_dump(config))
    return merge("merge.yml", *arguments, **options)


def loaded(folder="out"):
    """By transformers, which must find every weight that it expects and no other."""
    model, info = transformers.AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(info.values()), info
    return model
