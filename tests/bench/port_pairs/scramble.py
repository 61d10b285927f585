"""Rewrites a .pt2 archive so that no name of a module or weight means anything."""

import json
import random
import re
import zipfile

# What torch itself names is kept.
WORD = re.compile(
    r"(L__self__|torch\.nn\.[\w.]+|lifted_tensor|running_(?:mean|var)|num_batches_tracked"
    r"|(?:weight|bias)(?![A-Za-z]))|[A-Za-z]+"
)
TARGETS = {"parameter_name": "p", "buffer_name": "b", "tensor_constant_name": "c"}


class Scrambler:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.words = {}
        self.placeholders = {}

    def word(self, match):
        if match[1]:
            return match[1]
        while match[0] not in self.words:
            word = "".join(self.random.choices("bcdfghjklmnpqrstvwxz", k=6))
            if word not in self.words.values():
                self.words[match[0]] = word
        return self.words[match[0]]

    def name(self, text):
        return WORD.sub(self.word, text)

    def program(self, program):
        """Placeholders are named after their weights, and stack traces quote the source."""
        for entry in program["graph_module"]["signature"]["input_specs"]:
            (spec,) = entry.values()
            for field in TARGETS.keys() & spec.keys():
                plain = re.sub(r"\W", "_", self.name(spec[field]))
                self.placeholders[spec["arg"]["name"]] = f"{TARGETS[field]}_{plain}"
        return self.value(program)

    def value(self, value, field=None):
        if isinstance(value, dict):
            return {
                self.value(key): self.value(item, key) for key, item in value.items() if key != "stack_trace"
            }
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if field in (*TARGETS, "fqn", "nn_module_stack"):
            return self.name(value)
        return self.placeholders.get(value, value)


def scramble(source, target, seed):
    """Returns the table from each new key to the old one."""
    scrambler, keys = Scrambler(seed), {}
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for entry in old.namelist():
            data = old.read(entry)
            if entry.endswith("models/model.json"):
                data = json.dumps(scrambler.program(json.loads(data)))
            elif entry.endswith("_config.json"):
                config = json.loads(data)["config"]
                keys |= {scrambler.name(key): key for key in config}
                data = json.dumps({"config": {scrambler.name(key): item for key, item in config.items()}})
            new.writestr(entry, data)
    return keys
