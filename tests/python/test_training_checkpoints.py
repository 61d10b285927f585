"""The folders of real training jobs become the model that the job held, and incomplete ones stop."""

import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import convert, messages, refusal, report
from training_ranks import GRID_WAYS, even_network, grid, large, network

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore")]

DEEPSPEED = Path(__file__).parents[1] / "data" / "deepspeed"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    script = Path(__file__).with_name("training_ranks.py")
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, script, folder], check=True, timeout=600, env=environment)
    return folder


@pytest.fixture(scope="module")
def zero(tmp_path_factory):
    """What `make.py FOLDER zero1 zero2 zero3` wrote, without the copies of DeepSpeed's script."""
    folder = tmp_path_factory.mktemp("zero")
    with tarfile.open(DEEPSPEED / "zero.tar.xz") as archive:
        archive.extractall(folder)
    return folder


def joined(folder, *arguments):
    said = convert(folder, "out.safetensors", *arguments)
    assert [warning for warning in said["warnings"] if warning["kind"] != "untied"] == []
    return load_file("out.safetensors")


def assert_same(actual, expected):
    torch.testing.assert_close(actual, dict(expected), rtol=0, atol=0)


def stop(kind, folder):
    said = convert(folder, "stopped.safetensors", status=1)
    assert not Path("stopped.safetensors").exists()
    assert {problem["kind"] for problem in said["problems"]} == {kind}
    return messages(said, kind)


def copy_of(folder):
    return Path(shutil.copytree(folder, "copy"))


@pytest.mark.parametrize(
    "name", ["fsdp", "job", "hsdp", "dcp", "loose", "by_rank", "safetensors", "zstd", "pieces"]
)
def test_a_folder_is_the_model(saved, name):
    assert_same(joined(saved / name), network().state_dict())


@pytest.mark.parametrize("name", ["fsdp_tp", "even", "consolidated"])
def test_evenly_cut_tensors_are_joined(saved, name):
    assert_same(joined(saved / name), even_network().state_dict())


def test_each_layout_is_undone(saved):
    assert_same(joined(saved / "grids"), dict.fromkeys(GRID_WAYS, grid()))
    assert_same(joined(saved / "stages"), {"stage0": grid(), "stage1": grid() + 1})
    assert_same(joined(saved / "sharded"), {"w": grid()})
    assert_same(joined(saved / "zstd_large"), {"w": large()})


def test_joined_tensors_are_plain_and_stay_tied(saved):
    convert(saved / "fsdp", "out.pt")
    state = torch.load("out.pt", weights_only=True)
    assert_same(dict(state), network().state_dict())
    assert state["1.weight"].data_ptr() == state["2.weight"].data_ptr()


def test_the_names_of_rank_files_do_not_give_their_order(saved):
    Path("renamed").mkdir()
    for rank in range(4):
        shutil.copy(saved / "job" / f"rank{rank}.pt", f"renamed/part{10 - rank}.pt")
    assert_same(joined("renamed"), network().state_dict())


@pytest.mark.parametrize(
    ("name", "file", "cause"),
    [
        ("job", "rank1.pt", "lacks rank 1"),
        ("sharded", "rank2.pt", "lacks rank 2"),
        ("by_rank", "__3.metadata", "__3.metadata is missing"),
        ("by_rank", "__1_0.distcp", "__1_0.distcp is missing"),
        ("by_rank", "__2*", "__2.metadata is missing"),
        ("even", "shard-00002-*", "lacks shard-00002-model-00001-of-00002"),
    ],
)
def test_a_missing_file_is_refused(saved, name, file, cause):
    for path in copy_of(saved / name).glob(file):
        path.unlink()
    assert cause in refusal("convert", "copy", "-o", "out.safetensors")


@pytest.mark.parametrize(
    ("name", "file", "cause"),
    [
        ("stages", "rank[23].pt", "lacks rank 2, 3"),
        ("hsdp", "rank3.pt", "lacks rank 3"),
        ("even", "shard-00004-*", "had no more"),
        ("even", "shard-0000[34]-*", "had no more"),
        ("even", "shard-0000[234]-*", "had no more"),
        ("even", "shard-00004-model-00002-*", "lacks shard-00004-model-00002"),
        ("pieces", "shard-0000[34]-*", "had no more"),
    ],
)
def test_a_missing_file_stops_where_the_rest_looks_whole(saved, name, file, cause):
    for path in copy_of(saved / name).glob(file):
        path.unlink()
    assert cause in stop("partial", "copy")


@pytest.mark.parametrize(
    ("name", "other", "file", "cause"),
    [
        ("job", "later", "rank2.pt", "it is 1 on one rank and 2 on another"),
        ("hsdp", "wider", "rank1.pt", "not of one save"),
        ("by_rank", "by_rank_later", "__1*", "it is 1 on one rank and 2 on another"),
        ("safetensors", "dcp", "__1_0.distcp", "__1_0.distcp"),
        ("pieces", "even", "shard-00004-*", "not of the same save"),
    ],
)
def test_a_file_of_another_save_is_refused(saved, name, other, file, cause):
    folder = copy_of(saved / name)
    for path in (saved / other).glob(file):
        shutil.copy(path, folder)
    assert cause in refusal("convert", folder, "-o", "out.safetensors")


def test_copies_must_agree_and_ranks_differ(saved):
    folder = copy_of(saved / "hsdp")
    shutil.copy(saved / "reseeded" / "rank3.pt", folder)
    shutil.copy(saved / "reseeded" / "rank2.pt", folder)
    assert "' differ, and only the first is read" in stop("duplicate_key", folder)
    shutil.copy(folder / "rank2.pt", folder / "rank3.pt")
    assert "both from rank 2" in refusal("inspect", folder)


def test_copies_of_a_sharded_weight_are_compared(saved):
    shutil.copy(saved / "reseeded" / "rank3.pt", copy_of(saved / "hsdp"))
    Path("recipe.yaml").write_text("tensorgraft: 1\nrules: [{drop: table}]\n")
    said = convert("copy", "out.safetensors", "--recipe", "recipe.yaml", status=1)
    assert "differ" in messages(said, "duplicate_key")


def test_what_is_not_whole_stops(saved):
    assert "terms of a sum" in stop("partial", saved / "terms")
    assert "one rank's pieces" in stop("partial", next((saved / "pieces").glob("shard-00001-*")))


@pytest.mark.parametrize("shift", [-1, 1])
def test_chunks_must_tile_their_tensor(saved, shift):
    file = copy_of(saved / "dcp") / ".metadata"
    metadata = pickle.loads(file.read_bytes())
    chunk = metadata.state_dict_metadata["app.model.0.weight"].chunks[0]
    chunk.sizes = torch.Size([chunk.sizes[0] + shift, chunk.sizes[1]])
    file.write_bytes(pickle.dumps(metadata))
    assert "do not cover it exactly" in refusal("inspect", "copy")


def test_a_list_stays_a_list(saved):
    convert(saved / "list", "out.pt")
    items = torch.load("out.pt")["stack"]
    assert [item.tolist() for item in items[:12]] == [[i] * (i + 1) for i in range(12)]
    assert items[12:] == [None, {"a": 1}]


def test_the_root_is_found_inside_a_name_of_the_authors(saved):
    assert report("inspect", saved / "dcp")["root"] == "app/model"
    model = network().state_dict()
    torch.save({"encoder": {"model": model}, "decoder": {"model": model}}, "two.pt")
    assert report("inspect", "two.pt")["root"] == "/"


def assert_is_what_deepspeed_trained(folder, name):
    ours = joined(folder / name)
    live = load_file(folder / f"{name}.live.safetensors")
    assert_same({key: tensor.to(live[key].dtype) for key, tensor in ours.items()}, live)
    if (folder / f"{name}.safetensors").exists():
        # That script leaves out what is frozen in stage 1, and widens buffers.
        theirs = load_file(folder / f"{name}.safetensors")
        assert_same({key: ours[key].to(theirs[key].dtype) for key in theirs}, theirs)
    assert ours["embed.weight"].dtype == torch.float32


@pytest.mark.parametrize("name", ["zero1", "zero2", "zero3"])
def test_zero_is_joined(zero, name):
    assert_is_what_deepspeed_trained(zero, name)
    convert(zero / name, "out.pt")
    state = torch.load("out.pt", weights_only=True)
    assert state["embed.weight"].data_ptr() == state["head.weight"].data_ptr()
    assert not torch.equal(joined(zero / name / "global_step1")["gain"], state["gain"])


@pytest.mark.parametrize("name", ["zero1", "zero2", "zero3"])
def test_zero_needs_the_files_of_one_save(zero, name):
    step = copy_of(zero / name) / "global_step2"
    files = sorted(step.glob("*.pt"))
    for file in files:
        file.rename("aside")
        assert f"{file.name} is missing" in refusal("inspect", "copy")
        shutil.copy(step.with_name("global_step1") / file.name, file)
        if file.name != "mp_rank_00_model_states.pt":
            assert "not of one save" in refusal("inspect", "copy")
        Path("aside").replace(file)
    shutil.copy(files[-1], step / "zero_pp_rank_3_mp_rank_00_optim_states.pt")
    assert "from another save" in refusal("inspect", "copy")
    shutil.copy(files[0], step / "mp_rank_01_model_states.pt")
    assert "split the model" in refusal("inspect", "copy")
    shutil.rmtree(step)
    assert "'global_step2', which is missing" in refusal("inspect", "copy")


@pytest.mark.parametrize("name", ["zero2", "zero3"])
def test_damage_is_found_in_a_padded_partition(zero, name):
    value = load_file(zero / f"{name}.safetensors")["embed.weight"][-1, -1].numpy().tobytes()
    file = next((copy_of(zero / name) / "global_step2").glob("*rank_2_*optim_states.pt"))
    file.write_bytes(file.read_bytes().replace(value, b"\0\0\0\0"))
    stop("checksum", "copy")


def test_an_ungathered_model_file_stops(zero):
    file = zero / "zero3/global_step2/zero_pp_rank_0_mp_rank_00_model_states.pt"
    assert "are empty" in messages(convert(file, "out.safetensors", status=1), "partial")


def test_weights_beside_the_module_are_not_lost(zero):
    file = copy_of(zero / "zero1") / "global_step2" / "mp_rank_00_model_states.pt"
    torch.save(torch.load(file, weights_only=False) | {"critic": network().state_dict()}, file)
    assert "critic" in stop("outside_root", "copy")


def test_two_kinds_of_metadata_stop(saved):
    shutil.copy(saved / "by_rank" / "__0.metadata", copy_of(saved / "dcp"))
    assert "one save was written over" in stop("ambiguous", "copy")


def test_gathered_weights_come_before_the_ranks_files(zero):
    torch.save({"w": grid()}, copy_of(zero / "zero3") / "pytorch_model.bin")
    assert_same(joined("copy"), {"w": grid()})


def test_another_file_does_not_come_before_the_ranks_files(zero):
    shutil.copytree(zero / "zero3" / "global_step2", "job/step")
    torch.save({}, "job/scheduler.pt")
    assert_same(joined("job"), joined(zero / "zero3"))
    torch.save({"w": grid()}, "job/latents.pt")
    assert "latents.pt, step" in refusal("convert", "job", "-o", "out.pt")


@pytest.mark.parametrize(
    ("change", "said"), [({"num_experts": [4]}, "experts"), ({"module": None}, "layers")]
)
def test_a_model_file_without_its_experts_or_layers_stops(zero, change, said):
    state = torch.load(zero / "zero1/global_step2/mp_rank_00_model_states.pt", weights_only=False)
    torch.save(state | change, "states.pt")
    assert said in messages(convert("states.pt", "out.pt", status=1), "partial")


@pytest.mark.parametrize("name", ["fsdp", "dcp", "by_rank", "safetensors", "zstd", "pieces"])
def test_a_folder_on_the_hub_is_the_model(saved, mock, name):
    assert_same(joined(mock.upload(saved / name)), network().state_dict())
    convert(mock.upload(saved / name), "out/")
    assert os.listdir("out") == ["model.safetensors"]


def test_inspect_fetches_no_chunk(saved, mock):
    report("inspect", mock.upload(saved / "even_dcp"))
    assert mock.sent(".metadata") > 0 and mock.sent(".distcp") == 0


def test_the_pieces_do_not_follow_their_whole_into_a_folder(saved):
    (copy_of(saved / "consolidated") / "config.json").write_text('{"model_type": "toy"}')
    convert("copy", "out/")
    assert sorted(os.listdir("out")) == ["config.json", "model.safetensors"]


@pytest.mark.parametrize("name", ["zero2", "zero3/global_step1"])
def test_zero_on_the_hub(zero, mock, name):
    assert_same(joined(f"{mock.upload(zero)}/{name}"), joined(zero / name))


@pytest.mark.parametrize("name", ["fsdp", "by_rank", "pieces", "zero2", "zero3"])
def test_the_ranks_files_on_the_hub_are_opened_together(saved, zero, mock, name):
    waiting, met = [], []

    def meet(request, answer):
        if request.server == "cdn" and not met:
            waiting.append(request.path)
            time.sleep(0.05)
            if len(set(waiting)) > 1:
                met.append(request)
            waiting.remove(request.path)

    remote = mock.upload(zero / name if name.startswith("zero") else saved / name)
    mock.fault = meet
    report("inspect", remote)
    assert met


@pytest.mark.peers
def test_what_deepspeed_saves_today(tmp_path):
    subprocess.run([sys.executable, DEEPSPEED / "make.py", tmp_path], check=True, timeout=900)
    for name in ("zero0", "zero1", "zero1-bf16", "zero2", "zero2-turns", "zero3", "zero3-bf16"):
        assert_is_what_deepspeed_trained(tmp_path, name)
    assert "exclude_frozen_parameters" in stop("partial", tmp_path / "zero3-unfrozen")
