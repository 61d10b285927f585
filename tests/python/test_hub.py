"""hf:// names, against a mock of the Hub on loopback, and against one real model."""

import email.utils
import filecmp
import json
import os
import signal
import struct
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from mock_hub import NAME, Answer, Padded, blob_of, is_large
from safetensors.numpy import load_file, save
from support import BIN, convert, files_in, listing, refusal, report, run

TOY = f"hf://{NAME}"
TOKEN = "hf_madeUpForThisTest"
CONFIG = b'{"model_type": "toy", "architectures": ["Toy"]}'


def weights(seed=0, rows=8, count=4):
    random = np.random.default_rng(seed)
    return {f"layers.{i}.weight": random.random((rows, 256), np.float32) for i in range(count)}


def model(seed=0, rows=8):
    """In two shards, with files that come along."""
    tensors = list(weights(seed, rows).items())
    shards = {f"model-0000{i + 1}-of-00002.safetensors": dict(tensors[i::2]) for i in range(2)}
    index = {"weight_map": {key: name for name, shard in shards.items() for key in shard}}
    return {name: save(shard) for name, shard in shards.items()} | {
        "model.safetensors.index.json": json.dumps(index).encode(),
        "config.json": CONFIG,
        "tokenizer.json": b'{"seed": %d}' % seed,
        "notes/more/a b#c?%41é.txt": b"kept",
        "empty.txt": b"",
    }


def write(folder, files):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content)


def contents(folder):
    return {name: Path(folder, name).read_bytes() for name in files_in(folder)}


def assert_holds(path, expected):
    np.testing.assert_equal(load_file(path), expected)


def assert_converts(name=TOY, seed=0, rows=8):
    convert(name, "out.safetensors")
    assert_holds("out.safetensors", weights(seed, rows))


def fill_cache(commit, files, listed=None):
    folder = Path("home/hub/models--me--toy")
    write(folder, {"refs/main": commit.encode()})
    for name, content in files.items():
        blob, link = folder / "blobs" / blob_of(name, content), folder / "snapshots" / commit / name
        write(".", {blob: content})
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(blob, link.parent))
    if listed:
        tree = {"format_version": 1, "files": {name: {"size": len(data)} for name, data in listed.items()}}
        write(folder, {f"trees/{commit}.json": json.dumps(tree).encode()})


def pipeline():
    parts = {"_class_name": "Pipeline", "unet": ["diffusers", "Net"], "text_encoder": ["transformers", "Toy"]}
    return {
        "model_index.json": json.dumps(parts).encode(),
        "unet/config.json": b'{"_class_name": "Net", "_diffusers_version": "0.30.0"}',
        "unet/diffusion_pytorch_model.safetensors": save(weights(1)),
        "unet/diffusion_pytorch_model.fp16.safetensors": save(weights(2)),
    } | {f"text_encoder/{name}": content for name, content in model().items()}


@pytest.mark.parametrize(
    ("files", "below", "options"),
    [(model, "", []), (pipeline, "/", []), (pipeline, "", ["--variant", "fp16"]), (pipeline, "/unet", [])],
)
def test_a_folder_converts_as_its_copy_on_disk_does(mock, files, below, options):
    mock.commit(files())
    mock.page_size = 2
    write("in", files())
    theirs, ours = convert("in" + below, "a/", *options), convert(TOY + below, "b/", *options)
    assert contents("a") == contents("b") and len(contents("b")) > 1
    assert ours["warnings"] == theirs["warnings"]
    assert not Path("home").exists()


def test_a_name_serves_as_target_and_in_diff_and_match(mock):
    mock.commit(model())
    mock.commit(model(1), "other")
    write("in", model())
    run("diff", "in", TOY)
    run("diff", TOY, TOY + "@other", status=1)
    run("match", TOY + "@other", TOY, "-o", "recipe.yaml")
    convert(TOY + "@other", "out.safetensors", "--target", TOY, "--recipe", "recipe.yaml")
    assert_holds("out.safetensors", weights(1))
    run("convert", f"a={TOY}", f"b={TOY}@other", "-o", "both.safetensors")
    assert len(load_file("both.safetensors")) == 8


@pytest.mark.parametrize(
    ("ref", "written"),
    [("v1.0", "v1.0"), ("refs/pr/3", "refs/pr/3"), ("new/idea", "new%2Fidea"), ("x", None)],
)
def test_revisions(mock, ref, written):
    mock.commit(model())
    commit = mock.commit(model(1), ref)
    assert_converts(f"{TOY}@{written or commit}", seed=1)
    assert_converts(f"hf://models/{NAME}@{written or commit}/model.safetensors.index.json", seed=1)


def test_one_shard_is_not_the_model(mock):
    mock.commit(model())
    said = convert(TOY + "/model-00001-of-00002.safetensors", "out.safetensors", status=1)
    assert "model.safetensors.index.json" in said["problems"][0]["message"]


def test_one_rank_is_not_the_model_and_a_pattern_names_all(mock):
    mock.commit({f"mp_rank_0{rank}/model.pt": save(weights(rank)) for rank in range(2)})
    said = convert(TOY + "/mp_rank_00/model.pt", "out.safetensors", status=1)
    assert "one rank's part" in said["problems"][0]["message"]
    convert(TOY + "/mp_rank_<r:2>/model.pt", "<r:1>.safetensors")
    assert_holds("1.safetensors", weights(1))


def test_a_terabyte_is_inspected_by_its_headers_many_at_once(mock):
    size, files, index = 5 * 10**7, {"config.json": CONFIG}, {}
    for shard in range(200):
        name = f"model-{shard + 1:05}-of-00200.safetensors"
        header = {
            f"w.{shard}.{i}": {"dtype": "U8", "shape": [size], "data_offsets": [i * size, (i + 1) * size]}
            for i in range(100)
        }
        text = json.dumps(header).encode()
        files[name] = Padded(struct.pack("<Q", len(text)) + text, 8 + len(text) + 100 * size)
        index |= dict.fromkeys(header, name)
    files["model.safetensors.index.json"] = json.dumps({"weight_map": index}).encode()
    mock.commit(files)
    together = threading.Barrier(8, timeout=30)
    waits = iter(range(8))

    def wait_for_others(request, answer):
        if request.server == "cdn" and request.range[0] > 0 and next(waits, None) is not None:
            together.wait()

    mock.fault = wait_for_others
    assert len(listing(TOY)) == 20_000 and not together.broken
    assert mock.sent() < 5e6 and len(mock.requests) < 3 * 200 + 20


def test_headers_cost_little_and_values_travel_once(mock):
    files = model(rows=5000)
    mock.commit(files)
    assert report("inspect", TOY)["warnings"] == []
    run("match", TOY, TOY, "-o", "recipe.yaml")
    assert mock.sent() < 500_000
    assert "values" in run("match", TOY, TOY, "-o", "learned.yaml", "--values", "always", "--json").stdout
    assert mock.sent() > 500_000
    mock.requests.clear()
    assert_converts(rows=5000)
    assert mock.sent() < 1.01 * sum(map(len, files.values())) and len(mock.requests) < 40
    mock.requests.clear()
    run("diff", "out.safetensors", TOY)
    assert mock.sent() < 1.1 * sum(map(len, files.values())) and len(mock.requests) < 90


@pytest.mark.parametrize("name", ["w.safetensors", "w.bin"])
def test_a_transposition_fetches_its_matrix_once_and_not_row_by_row(mock, name):
    matrix = np.random.default_rng(0).integers(0, 30_000, (14336, 4096), np.int16)
    write(".", {"in.safetensors": save({"w": matrix})})
    convert("in.safetensors", name)
    mock.commit({name: Path(name).read_bytes()})
    Path("r.yaml").write_text("tensorgraft: 1\nrules:\n  - {from: w, to: w, ops: [permute: [1, 0]]}\n")
    convert(TOY, "out.safetensors", "--recipe", "r.yaml")
    assert np.array_equal(load_file("out.safetensors")["w"], matrix.T)
    assert len(mock.requests) < 600 and mock.sent() < 1.5 * matrix.nbytes, (len(mock.requests), mock.sent())


def test_other_formats(mock):
    write(".", {"in.safetensors": save(weights(rows=200, count=40))})
    names = ["w.bin", "w.npz", "w.h5", "w.msgpack"]
    for name in names:
        convert("in.safetensors", name)
    mock.commit({name: Path(name).read_bytes() for name in names})
    for name in names:
        mock.requests.clear()
        assert listing(f"{TOY}/{name}") == listing(name)
        assert mock.sent() < 1e6, name
        run("diff", name, f"{TOY}/{name}")


@pytest.mark.parametrize("name", ["saved_model", "sharded", "sharded/ckpt", "snappy/", "pruned.tflite"])
def test_tensorflow(mock, name):
    data = Path(__file__).parents[1] / "data" / "tensorflow"
    remote = f"{mock.upload(data)}/{name}"
    assert listing(remote) == listing(data / name)
    run("diff", remote, data / name)


@pytest.mark.parametrize("name", ["w.bin", "w.npz", "w.h5", "w.msgpack", "w/"])
def test_no_failed_request_goes_unnoticed(mock, name):
    write("in", model())
    convert("in", name)
    mock.commit(pipeline() if name == "w/" else {name: Path(name).read_bytes(), "config.json": CONFIG})
    convert(TOY, "right/")

    def wish(request):
        return request.path.rpartition("/")[2], request.range

    for failing in {wish(request) for request in mock.requests}:
        refused = []

        def refuse(request, answer, failing=failing, refused=refused):
            if wish(request) == failing:
                refused.append(request)
                return Answer(400)

        mock.fault = refuse
        result = subprocess.run(
            [BIN / "tensorgraft", "convert", TOY, "-o", "out/", "--force"], capture_output=True
        )
        # Threads may cut the ranges differently this time.
        assert not refused or (result.returncode == 2 and b"status 400" in result.stderr), (failing, result)


def test_a_stamp_is_the_same_wherever_the_file_lies(mock):
    files = {"w.safetensors": save({"w": np.ones((4200, 4096), np.float32), "b": np.ones(2, np.float32)})}
    mock.commit(files)
    write(
        "in", files | {"../r.yaml": b"tensorgraft: 1\nrules:\n  - {from: w, to: v}\n  - {from: b, to: c}\n"}
    )
    convert("in", "a.safetensors", "--recipe", "r.yaml")
    convert(TOY, "b.safetensors", "--recipe", "r.yaml")
    assert filecmp.cmp("a.safetensors", "b.safetensors", shallow=False)


def test_the_commit_stays_when_the_branch_moves(mock):
    first = mock.commit(model())
    mock.fault = lambda request, answer: mock.commit(model(1)) and None
    said = convert(TOY, "out/", "--target", TOY + "@main")
    assert_holds("out/model.safetensors", weights())
    assert Path("out/tokenizer.json").read_bytes() == b'{"seed": 0}'
    assert first in json.dumps(said["notes"])
    assert sum("/revision/" in request.path for request in mock.requests) == 1


@pytest.mark.parametrize("stored", [False, True])
def test_the_token_goes_to_the_endpoint_alone(mock, monkeypatch, stored):
    write("home", {"token": (TOKEN if stored else "hf_another").encode() + b"\n"})
    if not stored:
        monkeypatch.setenv("HF_TOKEN", TOKEN)
    mock.commit(model())
    said = convert(TOY, "out/")
    assert {(r.server, r.token) for r in mock.requests} == {("hub", f"Bearer {TOKEN}"), ("cdn", None)}
    assert TOKEN not in str(said) + str(contents("out"))

    mock.fault = lambda request, answer: Answer(400, headers={"X-Error-Message": f"bad {request.token}"})
    assert TOKEN not in refusal("inspect", TOY)
    mock.requests.clear()
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "yes")
    refusal("inspect", TOY)
    assert [request.token for request in mock.requests] == [None]


def test_the_token_does_not_come_back_with_a_redirect(mock, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    mock.commit(model())
    back = Answer(302, headers={"Location": mock.api.url + "/elsewhere"})
    mock.fault = lambda request, answer: back if request.server == "cdn" else None
    refusal("inspect", TOY)
    assert {request.token for request in mock.requests if request.path == "/elsewhere"} == {None}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hf://me/absent", "the Hub has no me/absent, or it is private; for a private one, set HF_TOKEN"),
        (TOY + "@absent", "no branch, tag or commit 'absent'"),
        (TOY + "/absent.bin", "absent.bin: there is no such file at commit"),
        (TOY + "/../other/config.json", "there is no such file"),
        ("hf://gpt2", "has the form hf://ORG/NAME"),
        ("hf://me/toy?x", "has the form hf://ORG/NAME"),
        (TOY + "@..%2F..", "has the form hf://ORG/NAME"),
    ],
)
def test_what_is_absent_is_named(mock, name, expected):
    mock.commit(model())
    assert expected in refusal("inspect", name)


def test_a_gated_model_is_named(mock):
    mock.commit(model())
    gated = Answer(401, headers={"X-Error-Code": "GatedRepo"})
    mock.fault = lambda request, answer: gated if "/resolve/" in request.path else None
    assert "me/toy is gated; ask for access" in refusal("inspect", TOY)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", ".txt", "00002.safetensors"])
def test_a_file_that_does_not_come_is_never_passed_over(mock, name):
    mock.commit(model())
    busy = Answer(503, headers={"Retry-After": 0})
    mock.fault = lambda request, answer: busy if request.path.endswith(name) else None
    assert "status 503; tried 6 times" in refusal("convert", TOY, "-o", "out/")
    assert os.listdir() == []


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"Retry-After": 2},
        lambda: {"Retry-After": email.utils.formatdate(time.time() + 3, usegmt=True)},
        lambda: {"RateLimit": '"api";r=0;t=2'},
    ],
)
def test_a_wait_that_is_asked_for_is_kept(mock, headers):
    mock.commit(model())
    times = []

    def limit(request, answer):
        times.append(time.monotonic())
        return Answer(429, headers=headers()) if len(times) == 1 else None

    mock.fault = limit
    assert_converts()
    assert times[1] - times[0] >= 2


def test_a_long_wait_is_told(mock):
    mock.fault = lambda request, answer: Answer(429, headers={"Retry-After": 20})
    with subprocess.Popen([BIN / "tensorgraft", "inspect", TOY], stderr=subprocess.PIPE, text=True) as job:
        said = job.stderr.readline()
        job.kill()
    assert "status 429; waiting 20 seconds" in said


def test_a_wait_past_the_limit_is_refused(mock):
    mock.fault = lambda request, answer: Answer(429, headers={"Retry-After": 7200})
    assert "asks to wait 7200 seconds" in refusal("inspect", TOY)


def test_broken_transfers_resume_where_they_stopped(mock):
    files = model(rows=2000)
    mock.commit(files)

    def cut(request, answer):
        answer.cut_at = 200_001 if len(answer.body) > 200_001 else None

    mock.fault = cut
    assert_converts(rows=2000)
    assert mock.sent() < 1.01 * sum(map(len, files.values()))


def test_a_transfer_that_stands_still_is_tried_again(mock, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
    mock.commit(model())
    ended = threading.Event()
    mock.fault = lambda request, answer: (len(mock.requests) == 2 and ended.wait(60)) and None
    try:
        run("inspect", TOY)
        assert mock.requests[1].path == mock.requests[2].path
    finally:
        ended.set()


@pytest.mark.parametrize("uses", [1, 2])
def test_an_expired_address_is_asked_for_again(mock, uses):
    mock.commit(model(rows=5000))
    seen = []

    def expire(request, answer):
        seen.append(signed := (request.path, request.query.get("signature")))
        return Answer(403) if request.server == "cdn" and seen.count(signed) > uses else None

    mock.fault = expire
    assert_converts(rows=5000)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Answer(206, b"x" * 9, {"Content-Range": "bytes 0-8/9"}), "a file of 9 bytes"),
        (Answer(206, b"x" * 9, {"Content-Range": "bytes 1-9/*"}), "another range"),
        (Answer(200, b"<html>Log in to the network</html>"), "a file of 34 bytes"),
        (Answer(206, b"x", {"Content-Encoding": "gzip"}), "compressed"),
        (Answer(302, headers={"Location": "?again"}), "redirects more than"),
        (Answer(302, headers={"Location": "file:///absent-in-this-test"}), "not followed"),
        (Answer(403), "status 403"),
    ],
)
def test_wrong_bytes_are_never_taken(mock, answer, expected):
    mock.commit(model())
    mock.fault = lambda request, right: answer if request.server == "cdn" else None
    said = refusal("convert", TOY, "-o", "out.safetensors")
    assert expected in said and "secret" not in said


def test_a_server_without_ranges_serves_small_files(mock):
    mock.commit(model())
    mock.content = lambda request, content: Answer(body=content)
    assert_converts()


@pytest.mark.parametrize(
    "name",
    [
        "../up.txt",
        "/top.txt",
        "a/../../up.txt",
        "a//b.txt",
        "a\0.txt",
        "a\x1b.txt",
        "config.json/a",
        "notes",
        "",
    ],
)
def test_a_listing_with_an_impossible_name_is_refused(mock, name):
    mock.commit(model() | {name: b"x"})
    assert "which no repository can hold" in refusal("convert", TOY, "-o", "out/")
    assert os.listdir() == []


@pytest.mark.parametrize("shard", ["../../me/toy/w.safetensors", "{here}/w.safetensors"])
def test_an_index_cannot_lead_out(mock, here, shard):
    write(".", {"w.safetensors": save(weights())})
    index = json.dumps({"weight_map": dict.fromkeys(weights(), shard.format(here=here))}).encode()
    mock.commit({"w.safetensors": save(weights()), "w.index.json": index})
    assert "leads out" in refusal("inspect", TOY + "/w.index.json")


@pytest.mark.parametrize(
    ("part", "answer", "expected"),
    [
        ("/revision/", Answer(body=b'{"sha": "../x"}'), "names no commit"),
        ("/revision/", Answer(body=b"<html>"), "names no commit"),
        ("/tree/", Answer(body=b'[{"type": "file"}]'), "no listing"),
        ("/tree/", Answer(body=b"[]", headers={"Link": '<?again>; rel="next"'}), "do not end"),
    ],
)
def test_answers_that_are_not_a_hubs(mock, part, answer, expected):
    mock.commit(model())
    mock.fault = lambda request, right: answer if part in request.path else None
    assert expected in refusal("inspect", TOY)


def test_the_cache_serves_the_files_that_are_still_right(mock):
    old = model()
    fill_cache(mock.commit(old), old)
    changed, kept = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
    mock.commit(old | {changed: model(1)[changed]})
    convert(TOY, "out/")
    assert_holds("out/model.safetensors", {key: weights(1 - i % 2)[key] for i, key in enumerate(weights())})
    assert mock.sent(kept) == mock.sent("config.json") == 0 < mock.sent(changed)


def test_a_cached_file_that_is_cut_off_is_not_used(mock):
    files, name = model(), "model-00001-of-00002.safetensors"
    fill_cache(mock.commit(files), files)
    os.truncate(f"home/hub/models--me--toy/blobs/{blob_of(name, files[name])}", 1000)
    assert_converts()


def test_offline_only_the_cache_is_read(mock, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    files = model()
    commit = mock.commit(files)
    assert "HF_HUB_OFFLINE is set" in refusal("inspect", TOY)
    fill_cache(commit, {name: files[name] for name in files if name != "tokenizer.json"}, listed=files)
    assert_converts()
    assert_converts(f"{TOY}@{commit}")
    assert "tokenizer.json: HF_HUB_OFFLINE is set" in refusal("convert", TOY, "-o", "out/")
    assert mock.requests == []


def test_offline_a_rank_that_was_not_downloaded_is_missed(mock, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    names = [
        "mp_rank_00/model.pt",
        "v/model.fp16.safetensors",
        "mp_rank_01/model.pt",
        "v/model.fp32.safetensors",
    ]
    files = dict.fromkeys(names, save(weights()))
    fill_cache(mock.commit(files), {name: files[name] for name in names[:2]}, listed=files)
    assert "one rank's part" in str(convert(f"{TOY}/{names[0]}", "out.safetensors", status=1)["problems"])
    assert f"{names[2]}: HF_HUB_OFFLINE" in refusal("convert", TOY + "/mp_rank_<r>/model.pt", "-o", "<r>.pt")
    assert_converts(TOY + "/v")


@pytest.mark.parametrize("during", ["listing", "config", "header", "values", "waiting"])
def test_ctrl_c_ends_it_at_once(mock, monkeypatch, during):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "300")
    mock.commit(model(rows=2000))
    reached, ended = threading.Event(), threading.Event()

    def hang(request, answer):
        if {
            "listing": "/tree/" in request.path,
            "config": request.path.endswith("config.json"),
            "values": len(answer.body) > 10**6,
        }.get(during, request.server == "cdn"):
            reached.set()
            if during != "waiting":
                ended.wait(60)
            return Answer(429, headers={"Retry-After": 300})

    mock.fault = hang
    process = subprocess.Popen(
        [BIN / "tensorgraft", "convert", TOY, "-o", "out/"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        assert reached.wait(30)
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == -signal.SIGINT
    finally:
        process.kill()
        ended.set()
    assert not Path("out").exists()


def test_the_hub_is_no_output_and_its_code_is_not_run(mock):
    mock.commit(model())
    for output in (TOY + "/", TOY + "/new.safetensors"):
        assert "only read" in refusal("convert", TOY, "-o", output)
    assert "only read" in refusal("match", TOY, TOY, "-o", TOY + "/r.yaml")
    for command in (["verify", "--teacher", TOY, "--student", TOY], ["port", TOY, TOY, "-o", "out/"]):
        assert "hf download me/toy --local-dir" in refusal(*command)


def test_shards_whose_blobs_the_cache_shares(mock, monkeypatch):
    files = model()
    commit = mock.commit(files)
    fill_cache(commit, files)
    write("home/hub/blobs", {".huggingface-shared-blobs": b""})
    for name in filter(is_large, files):
        blob = Path("home/hub/models--me--toy/blobs", blob_of(name, files[name]))
        blob.rename(f"home/hub/blobs/{blob.name}")
        blob.symlink_to(f"../../blobs/{blob.name}")
    assert_converts(f"home/hub/models--me--toy/snapshots/{commit}")
    assert_converts()
    assert mock.sent(".safetensors") == 0


def test_a_package_and_a_model_files_weights_are_run_from_the_hub(mock, one_thread):
    import torch

    layer = torch.nn.Linear(4, 3)
    torch.export.save(torch.export.export(layer, (torch.rand(2, 4),)), "layer.pt2")
    own = {key: value.numpy() for key, value in layer.state_dict().items()}
    other = {key: value + 1 for key, value in own.items()}
    mock.commit({"layer.pt2": Path("layer.pt2").read_bytes(), "own.bin": save(own), "other.bin": save(other)})
    for name, status in (("own", 0), ("other", 1)):
        Path("student.yaml").write_text(
            f"tensorgraft_model: 1\nscript: layer.pt2\nweights: {TOY}/{name}.bin\n"
        )
        run("verify", "--teacher", TOY + "/layer.pt2", "--student", "student.yaml", status=status)


def test_a_real_model(hub, here, monkeypatch):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    downloaded = Path(hub(name))
    if os.environ.get("HF_HUB_OFFLINE"):
        pytest.skip("HF_HUB_OFFLINE is set")
    with monkeypatch.context() as offline:
        offline.setenv("HF_HUB_OFFLINE", "1")
        assert listing(f"hf://{name}") == listing(downloaded)
    monkeypatch.setenv("HF_HUB_CACHE", str(here / "empty"))
    convert(f"hf://{name}@{downloaded.name}", "out/")
    assert_holds("out/model.safetensors", load_file(downloaded / "model.safetensors"))
    for file in ("config.json", "tokenizer.json", "1_Pooling/config.json"):
        assert Path("out", file).read_bytes() == (downloaded / file).read_bytes()
