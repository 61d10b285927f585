"""Opens, converts, compares and ports neural-network checkpoints.

    import tensorgraft as tg

    weights = tg.open("model/")
    tg.convert("a.pth", "b.safetensors", recipe="vit-resize", set={"image_size": 384})
    state = tg.load("a.pth", recipe="r.yaml", target=model)
    report = tg.port(their_model, my_model, inputs)

Each command of `tensorgraft` is a function whose keywords are its options.
"""

from . import _native, lora
from ._checkpoint import Checkpoint, load, open, save
from ._commands import convert, diff, doctor, inspect, merge, ops, recipes
from ._errors import ProblemError, TensorgraftWarning
from ._models import distill, label, match, port, record, verify
from ._native import Error
from ._report import Diagnostic, Report
from ._reports import (
    ConvertReport,
    DiffReport,
    DistillReport,
    DoctorReport,
    InspectReport,
    LabelReport,
    LoraExtractReport,
    MatchReport,
    MergeReport,
    OpsReport,
    PortReport,
    RecipesReport,
    RecordReport,
    VerifyReport,
)
from ._tensor import Tensor
from .lora import convert as lora_convert
from .lora import extract as lora_extract
from .lora import merge as lora_merge

__version__: str = _native.version

__all__ = [
    "Checkpoint",
    "ConvertReport",
    "Diagnostic",
    "DiffReport",
    "DistillReport",
    "DoctorReport",
    "Error",
    "InspectReport",
    "LabelReport",
    "LoraExtractReport",
    "MatchReport",
    "MergeReport",
    "OpsReport",
    "PortReport",
    "ProblemError",
    "RecipesReport",
    "RecordReport",
    "Report",
    "Tensor",
    "TensorgraftWarning",
    "VerifyReport",
    "convert",
    "diff",
    "distill",
    "doctor",
    "inspect",
    "label",
    "load",
    "lora",
    "lora_convert",
    "lora_extract",
    "lora_merge",
    "match",
    "merge",
    "open",
    "ops",
    "port",
    "recipes",
    "record",
    "save",
    "verify",
]
