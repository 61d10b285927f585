"""The wheel, and an install from a git URL, in fresh environments outside the checkout."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import BIN, PROJECT, endless_file

pytestmark = [pytest.mark.wheel, pytest.mark.usefixtures("here")]
GOLDEN = PROJECT / "tests/data/golden/vit-resize"
OTHER_TORCH = ["torch==2.8.0", "torchvision==0.23.0", "timm==1.0.32", "transformers==5.27.1"]

RESIZE = f"""
import importlib.util, tensorgraft as tg
assert not importlib.util.find_spec("torch")
options = dict(recipe="vit-resize", set={{"image_size": 28}})
tg.convert("{GOLDEN}/source.pth", "converted.safetensors", **options)
tg.save(tg.load("{GOLDEN}/source.pth", **options), "loaded.safetensors")
"""
PORT = """
import torch, timm, transformers, tensorgraft as tg
assert not torch.__version__.startswith(tg.doctor().libraries["libtorch"])
config = transformers.ViTConfig(image_size=32, hidden_size=32, num_hidden_layers=2, num_attention_heads=2,
                                intermediate_size=128, num_labels=10, layer_norm_eps=1e-6)
theirs = transformers.ViTForImageClassification(config).eval()
for parameter in theirs.parameters():
    parameter.data += 0.1 * torch.randn_like(parameter)
sizes = dict(embed_dim=32, depth=2, num_heads=2, num_classes=10)
mine = timm.create_model("vit_tiny_patch16_224", img_size=32, **sizes).eval()
assert tg.port(theirs, mine, torch.randn(2, 3, 32, 32)).proved
images = torch.randn(3, 3, 32, 32)
torch.testing.assert_close(mine(images), theirs(images).logits)
assert tg.load(mine, recipe="vit-resize", set={"image_size": 64})["pos_embed"].shape == (1, 17, 32)
assert len({line.split()[-1] for line in open("/proc/self/maps") if "libtorch_cpu" in line}) == 1
"""
NOTEBOOK = """
import nbclient, nbformat
cells = ["import tensorgraft as tg; f = 'endless.safetensors'", "tg.inspect(f, stats=True)", "tg.open(f)"]
bars = []

class Client(nbclient.NotebookClient):
    def process_message(self, message, *rest):
        if "<progress value" in message["content"].get("data", {}).get("text/html", "") and not bars:
            bars.append(message)
            self.km.provisioner.process.send_signal(2)
        return super().process_message(message, *rest)

notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
Client(notebook, timeout=120, allow_errors=True).execute()
cleared, error = notebook.cells[1].outputs
assert (cleared.data, error.ename) == ({"text/plain": ""}, "KeyboardInterrupt")
assert "<table>" in notebook.cells[2].outputs[0].data["text/html"]
"""


def output_of(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def environment_with(folder, *wanted):
    """Returns its `bin`."""
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    output_of(
        sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile", *wanted
    )
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel():
    said = output_of(sys.executable, PROJECT / "packaging/package/build.py", "wheel")
    return Path(said.splitlines()[-1].rpartition(" (")[0])


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("wheel") / "an environment", wheel)


def assert_resizes(programs):
    bare = {"PATH": str(programs), "HOME": os.getcwd()}
    output_of("python", "-c", RESIZE, env=bare)
    options = ["--recipe", "vit-resize", "--set", "image_size=28"]
    output_of(
        "tensorgraft", "convert", GOLDEN / "source.pth", "-o", "command.safetensors", *options, env=bare
    )
    for name in ("converted", "loaded", "command"):
        expected = load_file(GOLDEN / "expected.safetensors")
        torch.testing.assert_close(load_file(f"{name}.safetensors"), expected, atol=1e-5, rtol=0)


def test_the_wheel_resizes_without_torch(installed):
    assert_resizes(installed)


def test_the_wheel_takes_only_the_runtimes_from_the_system(installed):
    (package,) = installed.parent.glob("lib/*/site-packages/tensorgraft")
    (extension,) = package.glob("_native*.so")
    for binary in (
        extension,
        package / "bin/tensorgraft",
        package / "lib/tensorgraft/libtensorgraft-compute.so",
    ):
        for name, path in re.findall(r"(\S+) => (.*?)(?: \(0x.*)?$", output_of("ldd", binary), re.MULTILINE):
            if not re.match(r"lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so", name):
                assert path.startswith(str(package)), name
                assert binary != extension or name.startswith("libtensorgraft-"), name
    found = json.loads(output_of(installed / "tensorgraft", "doctor", "--json"))
    assert found["libtorch_folder"].startswith(str(package))


def test_its_host_keeps_its_own_libraries(installed):
    code = "import tensorgraft, ssl; ssl.create_default_context(); print(*open('/proc/self/maps'))"
    assert re.search(r"/libssl\.so", output_of(installed / "python", "-c", code))


def test_a_notebook_shows_progress_is_interrupted_and_shows_reports(wheel, here):
    programs = environment_with(here / "environment", wheel, "ipykernel==7.4.0", "nbclient==0.11.0")
    endless_file("endless.safetensors")
    output_of(programs / "python", "-c", NOTEBOOK, env={"PATH": str(programs), "HOME": str(here)})


def test_it_ports_beside_another_torch(wheel, here):
    """OTHER_TORCH_PYTHON may name an interpreter that has such packages, and spare their 3 GB."""
    if python := os.environ.get("OTHER_TORCH_PYTHON"):
        output_of(python, "-m", "pip", "install", "--no-deps", "--target", here, wheel)
    else:
        python = environment_with(here / "other", wheel, *OTHER_TORCH) / "python"
    output_of(python, "-c", PORT)


def test_an_install_from_git_resizes_without_torch(here):
    # With the flags of the build, so that its cached objects serve.
    strict = re.search(r"TENSORGRAFT_WERROR:BOOL=(\w+)", (BIN.parent / "CMakeCache.txt").read_text())[1]
    setting = f"--config-settings=cmake.define.TENSORGRAFT_WERROR={strict}"
    assert_resizes(
        environment_with(here / "environment", "--no-cache-dir", setting, f"git+{PROJECT.as_uri()}")
    )
