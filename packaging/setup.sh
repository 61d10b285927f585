# shellcheck shell=bash
# Installs what a `./dev` command lacks. Sourced by `dev`.

packaging=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=${XDG_CACHE_HOME:-$HOME/.cache}/tensorgraft/venv

newest_clang_tidy() {
    if command -v clang-tidy-22 >/dev/null || apt-cache show clang-tidy-22 &>/dev/null; then
        echo clang-tidy-22
    else
        echo clang-tidy-19
    fi
}

system_packages() {
    case $1 in
    build)
        echo ca-certificates g++ cmake ninja-build pkg-config ccache mold python3-venv python3-dev \
            qt6-base-dev qt6-qpa-plugins qt6-svg-dev libgl-dev libqcustomplot-dev fonts-dejavu-core \
            libhdf5-dev libyaml-cpp-dev libsimdjson-dev nlohmann-json3-dev libmsgpack-cxx-dev \
            libbz2-dev libflatbuffers-dev liblz4-dev liblzf-dev liblzma-dev libsnappy-dev \
            libcli11-dev libfmt-dev zlib1g-dev libdeflate-dev libzstd-dev libxxhash-dev \
            libhwy-dev libjemalloc-dev libisal-dev libutfcpp-dev libcurl4-openssl-dev
        ;;
    test)
        echo xvfb xauth xdotool openbox imagemagick strace zsh man-db appstream desktop-file-utils \
            shared-mime-info
        ;;
    lint) echo git clang-format-19 shellcheck "$(newest_clang_tidy)" ;;
    package) echo dpkg-dev patchelf zstd ;;
    sanitizers) echo clang-19 libclang-rt-19-dev ;;
    esac
}

install_system_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "dev: this is not Debian or Ubuntu. Install the equivalents of these packages and use" \
            "\`cmake --preset dev\`: $*" >&2
        exit 2
    fi
    local installed missing=() package as_root=()
    installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
    for package in "$@"; do
        [[ $'\n'$installed$'\n' == *$'\n'"installed $package"$'\n'* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "dev: installing system packages: ${missing[*]}" >&2
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# The environment is shared between checkouts; a stamp says which requirements it already meets.
install_python_packages() {
    local requirements=$packaging/requirements-$1.txt stamp
    stamp=$venv/.installed-$(cat "$packaging/requirements-build.txt" "$requirements" | sha256sum | cut -c1-16)
    [[ -f $stamp && -x $venv/bin/python ]] && return 0
    echo "dev: installing into $venv: $(grep -v '^[#-]' "$requirements" | xargs)" >&2
    [[ -x $venv/bin/python ]] || /usr/bin/python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --requirement "$requirements" >&2
    touch "$stamp"
}

# Beside the environment, and without their dependencies, whose pins would move those of the tests.
install_peers() {
    local requirements=$packaging/requirements-peers.txt folder=${venv%/*}/peers
    if ! cmp -s "$requirements" "$folder/requirements.txt"; then
        echo "dev: installing into $folder: $(grep -v '^#' "$requirements" | xargs)" >&2
        DS_BUILD_OPS=0 DS_ACCELERATOR=cpu "$venv/bin/python" -m pip install --quiet --upgrade --no-deps \
            --no-build-isolation --target "$folder" --requirement "$requirements" >&2
        cp "$requirements" "$folder/requirements.txt"
    fi
    export PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH}
    install_llama_cpp
}

# From conda-forge, where micromamba is at hand. Without it, the checks that need llama.cpp skip.
install_llama_cpp() {
    local folder=${venv%/*}/llama.cpp
    if [[ ! -x $folder/bin/llama-tokenize ]] && command -v micromamba >/dev/null; then
        echo "dev: installing into $folder: llama.cpp" >&2
        micromamba create --quiet --yes --prefix "$folder" --channel conda-forge 'llama.cpp=9222=cpu*' >&2
    fi
}

# need GROUP…, from: build, test, lint, sanitizers, bench, package.
need() {
    local group packages=()
    for group in "$@"; do
        read -ra packages <<<"${packages[*]} $(system_packages "$group")"
    done
    install_system_packages "${packages[@]}"
    install_python_packages binding
    if [[ " $* " == *" test "* ]]; then
        install_python_packages test
    elif [[ -z ${TORCH_ROOT:-} ]]; then
        install_python_packages build
    fi
    if [[ " $* " == *" bench "* ]]; then
        install_python_packages bench
    fi
}
