"""Merging and the outputs of Convert, with real mouse events, judged by PEFT, transformers and gguf."""

import json
import shlex
import shutil
from pathlib import Path

import gguf
import gguf_models
import lora_models
import peft
import pytest
import torch
import transformers
from lora_models import files_of
from merge_support import WORDS, loaded, merge, new_model, save, save_family, tuned, weights
from support import messages, run
from window_driver import Window, needs_window, until

pytestmark = [needs_window, pytest.mark.usefixtures("one_thread"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def no_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def add_folder(window, path):
    window.click("Merge")
    window.click("Add")
    window.click("Item: Add Adapter or Model Folder…")
    window.answer_file_dialog(path)
    window.find(f"Remove {path.name}")


def pick(window, box, item):
    window.click(box)
    window.click(
        until(lambda: next((e.name for e in window.look() if e.name.endswith(f": {item}")), None), item)
    )
    window.find(box, item)


def set_number(window, name, number):
    window.click(name)
    window.press("ctrl+a")
    window.type(str(number))
    window.press("Return")


def copied_command(window):
    window.press("ctrl+shift+c")
    return shlex.split(window.find("Command line", "Copied: ").text.removeprefix("Copied: "))


def assert_replays(window, output):
    """The copied command line gives the same bytes. Returns its words."""
    words = copied_command(window)
    assert words[-2:] == ["-o", output]
    Path("again").mkdir()
    again = f"again/{Path(output).name}" + "/" * output.endswith("/")
    run(*words[1:-1], again)
    read = files_of if output.endswith("/") else lambda path: Path(path).read_bytes()
    assert read(again) == read(output)
    return words


def at_strength(model, strength):
    for layer in model.modules():
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            layer.set_scale("default", strength)
    return model


def test_an_adapter_is_merged_into_a_new_folder(desktop, here):
    model = lora_models.saved(lora_models.llama())
    Path("out").mkdir()
    with Window(desktop, here, here / "base") as window:
        add_folder(window, here / "adapter")
        slider = window.find("Strength of adapter slider")
        y = slider.y + slider.height // 2
        window.xdotool("mousemove", slider.x + slider.width // 2, y, "mousedown", 1)
        window.xdotool(
            "mousemove",
            slider.x + slider.width - 20,
            y,
            "mousemove",
            slider.x + slider.width + 9,
            y,
            "mouseup",
            1,
        )
        window.select("Target", "model.layers.0.self_attn.q_proj.weight")
        window.find("Merge preview", "from the base")
        window.press("ctrl+shift+s")
        window.click("Folder…")
        window.answer_file_dialog(here / "out")
        window.find("Config changes", "stays as it is")
        window.click("Write")
        window.find("Conversion status", "Wrote")
        assert assert_replays(window, f"{here}/out/")[1:3] == ["lora", "merge"]
    lora_models.assert_loads_as(at_strength(model, 2))


def test_an_adapter_comes_from_the_hub_and_outlasts_a_crash(desktop, here, mock):
    model = lora_models.saved(lora_models.llama())
    name = mock.upload("adapter")
    variables = {
        "HF_ENDPOINT": mock.api.url,
        "HF_HOME": str(here / "home"),
        "no_proxy": "*",
        "HF_HUB_OFFLINE": "0",
    }
    with Window(desktop, here, here / "base", **variables) as window:
        window.find("Plan", "Ready")
        window.choose("File", "Add from the Hub…")
        window.find("Window: QInputDialog", focused=True)
        window.type(name.removeprefix("hf://"))
        window.press("Return")
        set_number(window, f"Strength of {name.split('/')[-1]}", -0.5)
        until(lambda: any("-0.5" in copy.read_text() for copy in here.rglob("recovery/*.json")), "the copy")
    with Window(desktop, here, **variables) as window:
        window.click("Recover")
        window.find("Source file", "base + ")
        window.convert(f"{here}/out/")
        assert name in assert_replays(window, f"{here}/out/")
    lora_models.assert_loads_as(at_strength(model, -0.5))


def test_two_models_are_merged_along_a_curve(desktop, here):
    save_family(here, new_model())
    with Window(desktop, here, here / "base") as window:
        add_folder(window, here / "a")
        pick(window, "Merge method", "task_arithmetic")
        set_number(window, "m1 weight", 0.25)
        window.select("Target", "model.layers.0.mlp.up_proj.weight")
        before = window.find("Merge preview", "from m1").text
        curve = window.find("Curve")
        window.xdotool("mousemove", curve.x + 35, curve.y + curve.height - 40, "mousedown", 1)
        window.xdotool("mousemove", curve.x + 35, curve.y + 60, "mousemove", curve.x + 35, curve.y + 40)
        until(lambda: window.find("Merge preview").text != before, "the preview to follow the drag")
        window.xdotool("mouseup", 1)
        window.convert(f"{here}/out/")
        words = assert_replays(window, f"{here}/out/")
    points = json.loads(words[words.index("--set") + 1].removeprefix("weight="))
    assert points[0] > 1 and points[1:] == [0.25] * 3
    base, other = weights("base"), weights("a")
    for key, weight in loaded().state_dict().items():
        share = points[int(key.split(".")[2])] if ".layers." in key else points[0]
        torch.testing.assert_close(weight, base[key] + share * (other[key] - base[key]))


def test_a_merge_asks_for_the_rules_and_keeps_the_rest_of_a_recipe(desktop, here):
    save_family(here, new_model())
    Path("mine.yaml").write_text(
        "tensorgraft: 1\nrules:\n  - {from: lm_head.weight, ops: [scale: 2]}\n"
        "output:\n  config: {max_position_embeddings: 77}\n  files: {notes.txt: mine}\n"
    )
    with Window(desktop, here, here / "base", "--recipe", here / "mine.yaml") as window:
        window.choose("File", "Add Adapter or Model Folder…")
        window.answer_file_dialog(here / "a")
        window.click("Discard Them")
        set_number(window, "m1 weight", 3)
        window.convert(f"{here}/out/")
    model = loaded()
    assert model.config.max_position_embeddings == 77 and Path("out/notes.txt").read_text() == "mine"
    base, other = weights("base"), weights("a")
    torch.testing.assert_close(model.state_dict(), {key: (base[key] + 3 * other[key]) / 4 for key in base})


def test_vocabularies_and_configs_are_checked_as_merge_does(desktop, here):
    save(new_model(), "base")
    save(tuned(new_model(vocab_size=42), 1), "grown", words=[*WORDS, "x", "y"])
    shutil.copytree("base", "other")
    gguf_models.edit_json("other/config.json", num_attention_heads=8)
    refusal = messages(merge("base", "other", "--method", "linear", status=1), "config")
    with Window(desktop, here, here / "base") as window:
        add_folder(window, here / "other")
        window.press("ctrl+shift+s")
        assert "num_attention_heads" in refusal and window.find("Conversion status", "num_attention_heads")
        window.click("Remove other")
        add_folder(window, here / "grown")
        window.find("Conversion status", "problem")
        pick(window, "Tokenizer", "union")
        window.find("Config changes", "vocab_size was 40, and is now 42")
        window.convert(f"{here}/out/")
        assert "union" in assert_replays(window, f"{here}/out/")
    assert loaded().config.vocab_size == len(transformers.AutoTokenizer.from_pretrained("out")) == 42


def test_a_merged_adapter_is_quantised_into_gguf(desktop, here):
    gguf_models.save("llama", "base")
    model = lora_models.adapted(gguf_models.load("base"))
    model.save_pretrained("adapter")
    with Window(desktop, here, here / "base") as window:
        add_folder(window, here / "adapter")
        window.press("ctrl+shift+s")
        window.find("Output path", "base-merged/", focused=True)
        window.type(f"{here}/out/")
        pick(window, "Output format", "gguf (.gguf)")
        pick(window, "Quantisation", "q8_0")
        window.find("Conversion status", "as gguf q8_0, from the plan's")
        window.click("Write")
        window.find("Conversion status", "Wrote")
        assert "q8_0" in assert_replays(window, f"{here}/out.gguf")
    assert (
        gguf_models.tensors_of("out.gguf")["blk.0.attn_q.weight"].tensor_type
        == gguf.GGMLQuantizationType.Q8_0
    )
    read = transformers.AutoModelForCausalLM.from_pretrained(".", gguf_file="out.gguf", dtype=torch.float32)
    for key, weight in model.merge_and_unload().state_dict().items():
        torch.testing.assert_close(
            read.state_dict()[key], weight, atol=weight.abs().max().item() / 200, rtol=0
        )


def test_the_command_line_writes_into_an_empty_folder(here):
    save(new_model(), "base")
    Path("out").mkdir()
    run("convert", "base", "-o", "out/")
    loaded()
