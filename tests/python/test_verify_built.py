"""Other weights, given inputs and training, for models that are built in Python."""

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import report, run
from test_models import TEXT, agree, mixtral, own_cache, python, saved, write  # noqa: F401

pytestmark = pytest.mark.usefixtures("here", "one_thread", "own_cache")


def test_a_folder_takes_weights_and_trains_under_the_names_of_its_files(python):  # noqa: F811
    """transformers stacks these experts while it loads."""
    torch.manual_seed(1)
    teacher = saved(mixtral(), "teacher")
    saved(mixtral().bfloat16(), "student")
    ids = torch.randint(50, (7, 5))
    np.save("ids.npy", ids.numpy())
    options = ["--input", "ids.npy", "--batch-size", 4]
    agree(python, "teacher", "student", *options, status=1)
    agree(python, "teacher", "student", *options, "--student-weights", "teacher")
    rounded = agree(python, "teacher", "student", *options, "--source", "teacher", "--atol", 0, status=1)
    assert 0 < rounded["max_abs"] < 0.1

    models = ["--teacher", "teacher", "--student", "student", "--python", python]
    result = report("distill", *models, *options, "--steps", 20, "--lr", 1e-2, "-o", "out.safetensors")
    before, after = load_file("student/model.safetensors"), load_file("out.safetensors")
    assert after.keys() == before.keys()
    assert not any(torch.equal(after[key].bfloat16(), before[key]) for key in before)
    save_file(after, "student/model.safetensors", {"format": "pt"})
    trained = transformers.MixtralForCausalLM.from_pretrained("student", dtype=torch.float32)
    held = ids[result["held_out"]]
    loss = torch.nn.functional.mse_loss(trained(held).logits, teacher(held).logits).item()
    assert loss == pytest.approx(result["after"]["loss"], rel=1e-3) and loss < result["before"]["loss"]


def test_a_tied_head_trains_as_one_with_its_table(python):  # noqa: F811
    config = transformers.LlamaConfig(**TEXT, tie_word_embeddings=True)
    saved(transformers.LlamaForCausalLM(config), "teacher")
    saved(transformers.LlamaForCausalLM(config), "student")
    models = ["--teacher", "teacher", "--student", "student", "--python", python]
    run("verify", *models, "--student-weights", "teacher")
    result = report(
        "distill", *models, "--steps", 2, "--batch-size", 2, "--held-out", 0.01, "-o", "out.safetensors"
    )
    assert not result["warnings"]
    assert load_file("out.safetensors").keys() == load_file("student/model.safetensors").keys()


def test_every_batch_reaches_a_model_as_the_first_did(python, here):  # noqa: F811
    write(
        "m.py",
        """
        class Net(nn.Conv2d):
            def forward(self, image, shift):
                return super().forward(image) + shift[:, None, None, None]

        def net():
            torch.manual_seed(0)
            return Net(3, 2, 3), (torch.randn(1, 3, 5, 5), torch.randn(1))
        """,
    )
    pixels, offset = torch.randn(5, 5, 5, 3), torch.randn(5)
    save_file({"pixels": pixels, "offset": offset}, "in.safetensors")
    (here / "sub").mkdir()
    (here / "sub/m.yaml").write_text("tensorgraft_model: 1\nscript: ../m.py:net\n")
    options = ["--python", python, "--input", "in.safetensors", "--batch-size", 2]
    run("label", "--teacher", "sub/m.yaml", *options, "-o", "out.safetensors")
    torch.manual_seed(0)
    wanted = torch.nn.Conv2d(3, 2, 3)(pixels.movedim(-1, 1)) + offset[:, None, None, None]
    torch.testing.assert_close(load_file("out.safetensors")["target"], wanted)
    run("verify", "--student", "m.py:net", "--python", python, "--expect", "out.safetensors")
