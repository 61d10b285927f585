"""Files come and go by the mouse alone: dragged from another program, and through the file dialogs."""

import copy

import pytest
import torch
from safetensors.torch import load_file, save_file
from test_window_editing import llama, loaded
from window_driver import Window, assert_same_tensors, needs_window

pytestmark = needs_window


def double_click(window, name):
    window.find("Window: QFileDialog", focused=True)
    window.point_at(name)
    window.xdotool("click", "--repeat", 2, "--delay", 40, 1)


def close_dialog_with(window, button):
    window.click(button)
    window.closed("Window: QFileDialog")


@pytest.mark.filterwarnings("ignore")
def test_a_model_and_its_adapter_are_dragged_in_and_merged_into_a_new_folder(desktop, tmp_path):
    import peft

    base, adapter, model = tmp_path / "base é #1", tmp_path / "adapter", llama()
    model.save_pretrained(base)
    config = peft.LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False)
    tuned = peft.get_peft_model(copy.deepcopy(model), config)
    tuned.save_pretrained(adapter)
    with Window(desktop, tmp_path) as window:
        assert window.drop_files("Open the Demo Pair", base) == "copied"
        window.find("Source file", base.name)
        assert window.drop_files("Target keys", adapter) == "copied"
        window.find("Merge offer", "adapter")
        window.click("Merge It")
        window.find("Remove adapter")
        window.press("ctrl+shift+s")
        window.click("Folder…")
        window.find("Window: QFileDialog", focused=True)
        window.click("Create New Folder")
        window.find(None, "New Folder", focused=True)
        window.type("merged")
        window.press("Return")
        window.click("Files: merged")
        close_dialog_with(window, "Choose")
        window.find("Output path", f"{tmp_path}/merged/")
        window.click("Write")
        window.find("Conversion status", "Wrote")
    torch.testing.assert_close(
        loaded(tmp_path / "merged").state_dict(), tuned.merge_and_unload().state_dict()
    )


@pytest.mark.parametrize("onto", ["Recipe text", "Search"])
def test_a_file_that_is_dropped_on_a_text_field_opens_and_is_not_moved(onto, desktop, tmp_path):
    for name in "ab":
        save_file({name: torch.ones(2)}, tmp_path / f"{name}.safetensors")
    with Window(desktop, tmp_path, "a.safetensors") as window:
        window.click("Tab: YAML")
        assert window.drop_files(onto, tmp_path / "b.safetensors") == "copied"
        window.find("Target keys: b")
        window.click("Tab: a.safetensors")
        assert "file:" not in window.find(onto).text


def test_a_file_is_opened_and_saved_under_a_name_without_an_ending(desktop, tmp_path):
    tensors = {"kept": torch.arange(3.0), "gone": torch.ones(2)}
    for name in ("runs", "best"):
        (tmp_path / name).mkdir()
    save_file(tensors, tmp_path / "runs" / "last.safetensors")
    with Window(desktop, tmp_path) as window:
        window.click("Open Source…")
        double_click(window, "Files: runs")
        double_click(window, "Files: last.safetensors")
        window.closed("Window: QFileDialog")
        window.click("Target keys: gone")
        window.click("Delete")
        window.gone("Target keys: gone")
        window.click("Save As…")
        window.click("File…")
        double_click(window, "Files: best")
        window.gone("Files: best")
        window.press("alt+n", "ctrl+a")
        window.type("copy")
        window.press("Return")
        window.find("Output path", f"{tmp_path}/best/copy.safetensors")
        window.click("Write")
        window.find("Conversion status", "Wrote")
    assert_same_tensors(load_file(tmp_path / "best" / "copy.safetensors"), {"kept": tensors["kept"]})
