"""What `cmake --install` installs works from another folder, and the desktop's own tools accept it."""

import json
import os
import re
import subprocess
from collections import OrderedDict
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import BIN, PROJECT, report, run

DEMO = PROJECT / "resources" / "demo"
ID = "org.tensorgraft.Tensorgraft"
with_window = pytest.mark.skipif(not (BIN / "tensorgraft-gui").exists(), reason="the window is not built")


def output_of(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installation")
    output_of("cmake", "--install", BIN.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def options():
    """Each command's options, as `--help` lists them."""

    def below(*words):
        text, _, commands = run("help", *words).stdout.partition("Subcommands:")
        if not commands:
            yield " ".join(words), set(",".join(re.findall(r"^  (-\S+)", text, re.MULTILINE)).split(","))
        for word in re.findall(r"^  (\w+) ", commands, re.MULTILINE):
            yield from below(*words, word)

    found = dict(below())
    assert {"inspect", "convert", "doctor", "lora merge"} <= found.keys()
    return found


def test_the_program_finds_its_parts(prefix):
    found = json.loads(output_of(prefix / "bin/tensorgraft", "doctor", "--json"))
    assert found["problems"] == []
    assert output_of(prefix / "bin/tensorgraft", "--version") == f"tensorgraft {found['version']}\n"
    assert "vit-resize" in output_of(prefix / "bin/tensorgraft", "recipes")


def test_the_example_builds_and_computes(prefix, tmp_path):
    example = prefix / "share/doc/tensorgraft/app/library/example"
    output_of("cmake", "-GNinja", "-S", example, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path)
    source = DEMO / "source.safetensors"
    output_of(tmp_path / "example", source, "unwrap", tmp_path / "plain.pt")
    output_of(tmp_path / "example", source, DEMO / "recipe.yaml", tmp_path / "resized.pt")

    table = load_file(source)["pos_embed"]
    assert torch.equal(torch.load(tmp_path / "plain.pt")["pos_embed"], table)
    grid = table[:, 1:].float().reshape(1, 8, 8, 32).permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(grid, (12, 12), mode="bicubic").flatten(2).transpose(1, 2)
    torch.testing.assert_close(
        torch.load(tmp_path / "resized.pt")["embeddings.position"][:, 1:], resized.half()
    )
    assert (example / "main.cpp").read_text() in (PROJECT / "docs" / "library.md").read_text()


PORTING = """
#include <iostream>
#include <tensorgraft.h>

int main(int, char **argv)
{
    namespace tg = tensorgraft::v1;
    const tg::Report proof = tg::prove(argv[1], argv[2]);
    std::cout << proof.recipe();
    const bool agreeAtFirst = tg::verify(argv[1], argv[2]).ok();
    const bool isPorted = proof.ok() && tg::port(argv[1], argv[2], argv[3]).ok();
    const bool agree = tg::verify(argv[1], argv[2], {{"student-weights", argv[3]}}).ok();
    return !agreeAtFirst && isPorted && agree ? 0 : 1;
}
"""


def test_the_library_proves_and_ports(prefix, here, one_thread):
    def mlp(*names):
        layers = torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 3)
        return torch.nn.Sequential(OrderedDict(zip(names, layers, strict=True)))

    teacher, student, x = mlp("a", "b", "c"), mlp("up", "act", "down"), torch.randn(4, 5)
    torch.export.save(torch.export.export(teacher, (x,)), "teacher.pt2")
    torch.export.save(torch.export.export(student, (x,)), "student.pt2")
    Path("main.cpp").write_text(PORTING)
    lib = prefix / "lib"
    output_of("g++", "main.cpp", f"-I{prefix}/include", f"-L{lib}", "-ltensorgraft", f"-Wl,-rpath,{lib}")
    assert "down" in output_of("./a.out", "teacher.pt2", "student.pt2", "out.pt")
    student.load_state_dict(torch.load("out.pt"))
    assert torch.equal(student(x), teacher(x))


def test_the_library_exports_only_its_header(prefix):
    symbols = output_of(
        "nm", "--dynamic", "--defined-only", "--demangle", "-j", prefix / "lib/libtensorgraft.so"
    )
    declared = set(re.findall(r"(\w+)\(", (prefix / "include/tensorgraft.h").read_text()))
    exported = {re.match(r"tensorgraft::v1::(?:\w+::)?(\w+)", line)[1] for line in symbols.splitlines()}
    assert {"open", "plan", "convert", "diff"} <= exported <= declared


def test_the_man_page_has_every_option(prefix, options):
    command = ["man", "--warnings", "--local-file", prefix / "share/man/man1/tensorgraft.1"]
    page = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "LC_ALL": "C"})
    assert (page.returncode, page.stderr) == (0, "")
    sections = dict(re.findall(r"^   (\w[\w ]*)\n((?:(?: {4}.*)?\n)*)", page.stdout, re.MULTILINE))
    for name, expected in options.items():
        assert expected <= set(re.findall(r"-[\w-]+", sections[name])), name


def bash_offers(prefix, line, folder):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _tensorgraft "$1" "${@: -1}" "${@: -2:1}"; printf '%s\\n' "${COMPREPLY[@]}" """
    completion = prefix / "share/bash-completion/completions/tensorgraft"
    return set(output_of("bash", "-c", script, "-", completion, *line.split(" "), cwd=folder).split())


def zsh_offers(prefix, line, folder):
    """Types the line and a tab into an interactive shell, and notes what the completion adds."""
    script = r"""zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell 'fpath=($FUNCTIONS $fpath); autoload compinit; compinit -u -D'
        zpty -w shell 'note() { local -a added; builtin compadd -O added "$@"; print -l -- $added >>$OFFERS }'
        zpty -w shell 'compadd() { note "$@"; builtin compadd "$@" }'
        zpty -w shell 'comppostfuncs=(exit)'
        zpty -wn shell $1$'\t'; zpty -r shell >/dev/null; true"""
    offers = folder / ".offers"
    offers.write_text("")
    variables = {"FUNCTIONS": str(prefix / "share/zsh/site-functions"), "OFFERS": str(offers)}
    output_of("zsh", "-fc", script, "-", line, cwd=folder, env={**os.environ, **variables})
    return set(offers.read_text().split())


@pytest.mark.parametrize("offers", [bash_offers, zsh_offers])
def test_completion(prefix, options, offers, tmp_path):
    (tmp_path / "vit.pt").touch()
    assert offers(prefix, "tensorgraft ", tmp_path) == {*(name.split()[0] for name in options), "vit.pt"}
    assert offers(prefix, "tensorgraft convert --", tmp_path) == options["convert"] - {"-o", "-h"}
    assert offers(prefix, "tensorgraft inspect v", tmp_path) == {"vit.pt"}
    assert offers(prefix, "tensorgraft diff --recipe v", tmp_path) == {"vit.pt", "vit-resize", "vit-to-mbt"}
    assert offers(prefix, "tensorgraft convert --dtype bf", tmp_path) == {"bfloat16"}
    assert offers(prefix, "tensorgraft ops conc", tmp_path) == {"concat"}
    assert offers(prefix, "tensorgraft lora ", tmp_path) == {"merge", "extract", "convert"}
    assert offers(prefix, "tensorgraft lora convert --", tmp_path) == options["lora convert"] - {"-o", "-h"}
    assert offers(prefix, "tensorgraft lora convert a --to k", tmp_path) == {"kohya"}
    assert offers(prefix, "tensorgraft lora merge v", tmp_path) == {"vit.pt"}


@with_window
def test_the_desktop_files(prefix):
    share = prefix / "share"
    entry = share / "applications" / f"{ID}.desktop"
    assert output_of("desktop-file-validate", entry) == ""
    assert (share / "icons/hicolor/scalable/apps" / f"{ID}.svg").is_file()

    command = [
        "appstreamcli",
        "validate",
        "--no-net",
        "--no-color",
        share / "metainfo" / f"{ID}.metainfo.xml",
    ]
    verdict = subprocess.run(command, capture_output=True, text=True).stdout
    assert "Validation" in verdict
    # The project has no web site to name.
    assert set(re.findall(r"^[EW]: \S+ (\S+)", verdict, re.MULTILINE)) <= {"url-homepage-missing"}

    output_of("update-mime-database", share / "mime")
    globs = (share / "mime/globs2").read_text()
    assert "application/x-safetensors:*.safetensors" in globs
    assert all(f"{kind};" in entry.read_text() for kind in re.findall(r":(application/[^:]+):", globs))


def test_a_wheel_in_the_users_folder_is_used_only_if_it_is_the_right_one(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    version = report("doctor")["libraries"]["libtorch"]
    if not torch.__version__.startswith(version):
        pytest.skip("the build does not use the tests' torch")
    wheel = tmp_path / "tensorgraft" / f"torch-{version}" / "torch"
    wheel.mkdir(parents=True)
    (wheel / "lib").symlink_to(Path(torch.__file__).with_name("lib"))

    (wheel / "version.py").write_text(f"__version__ = '{version}1'\n")
    found = report("doctor", status=1)
    assert found["problems"][0]["message"] == f"{wheel} is not torch {version}"
    assert found["libtorch_folder"] != str(wheel / "lib")

    (wheel / "version.py").write_text(f"__version__ = '{torch.__version__}'\n")
    assert report("doctor")["libtorch_folder"] == str(wheel / "lib")
