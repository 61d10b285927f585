"""Full-size architectures against copies with nonsense for words, where every link's truth is known."""

import random
import re

import timm
import torch
import torchvision.models as tv
import transformers as hf
from match_judge import tensorgraft
from match_models import save_shapes

TORCHVISION = "resnet50 densenet121 vgg16_bn inception_v3 mobilenet_v3_large shufflenet_v2_x1_0 maxvit_t"
TIMM = "mixer_b16_224 cait_xxs24_224 mobilevit_s xcit_nano_12_p16_224 eva02_small_patch14_224 levit_128 dla34"
TRANSFORMERS = (
    "BertModel DistilBertModel T5ForConditionalGeneration WhisperModel Wav2Vec2Model GPTNeoXForCausalLM "
    "Gemma2ForCausalLM Qwen2ForCausalLM OPTForCausalLM GPT2LMHeadModel MambaForCausalLM SegformerModel"
)
LEAVES = {"weight", "bias", "running_mean", "running_var", "num_batches_tracked"}


def state_dicts():
    with torch.device("meta"):
        models = [getattr(tv, name)() for name in TORCHVISION.split()]
        models += [timm.create_model(name) for name in TIMM.split()]
        models += [getattr(hf, name)(getattr(hf, name).config_class()) for name in TRANSFORMERS.split()]
    return [model.state_dict() for model in models]


def renamed(keys, share, seed):
    """For each new key, the old one."""
    chance, words = random.Random(seed), {}

    def replace(found):
        nonsense = "".join(chance.choices("bcdfghjlmnprstz", k=6))
        return words.setdefault(found[0], nonsense if chance.random() < share else found[0])

    def rename(segment):
        return segment if segment in LEAVES else re.sub("[A-Za-z]+", replace, segment)

    return {".".join(["net", *map(rename, key.split("."))]): key for key in keys}


def is_right(link, truth):
    """A weight that is stored in parts comes from all of them, which lie in one module."""
    key = truth[link["to"]]
    return key in link["from"] and {part.rpartition(".")[0] for part in link["from"]} == {
        key.rpartition(".")[0]
    }


def measure(folder):
    """Prints a line for each share of words replaced, and returns whether no link is sure and wrong."""
    folder.mkdir(parents=True, exist_ok=True)
    states = state_dicts()
    safe = True
    for share in (0.4, 1):
        outcomes = []
        for seed, state in enumerate(states):
            truth = renamed(state, share, seed)
            source = save_shapes(state, folder / "source.json")
            target = save_shapes({key: state[truth[key]] for key in sorted(truth)}, folder / "target.json")
            for link in tensorgraft("match", source, target, "-o", folder / "recipe.yaml")["links"]:
                outcomes.append((is_right(link, truth), link["confidence"] == "sure"))
                if outcomes[-1] == (False, True):
                    print("sure and wrong:", link, "is", truth[link["to"]])
        total, wrong = sum(map(len, states)), outcomes.count((False, True))
        right, sure = (sum(column) for column in zip(*outcomes, strict=True))
        print(
            f"{len(states)} architectures with {share:.0%} of their words replaced: of {total:,} tensors "
            f"{right / total:.1%} right, {sure / total:.1%} sure, {wrong} sure and wrong"
        )
        safe = safe and wrong == 0
    return safe
