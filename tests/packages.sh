#!/usr/bin/env bash
# Tries the packages of `./dev package` in minimal Debian roots. Needs root and the network, and takes minutes,
# so it is not part of `./dev test`. Arguments go to debootstrap after the folder: a mirror, say.
set -euo pipefail

project=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=packaging/setup.sh
source "$project/packaging/setup.sh"
install_system_packages debootstrap zstd
scratch=$(mktemp -d -p "$project/build")
trap 'rm -rf --one-file-system "$scratch"' EXIT

# inside ROOT SCRIPT. Its mounts and processes end with it. The shell stays process 1, as which xvfb-run hangs.
inside() {
    unshare --pid --fork --kill-child --mount-proc="$1/proc" chroot "$1" \
        env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive \
        bash -euo pipefail -c "$2; exit"
}

install() {
    inside "$1" "apt-get update -qq; apt-get install -y -qq -o Dpkg::Use-Pty=0 --no-install-recommends ${*:2}" >/dev/null
}

# try ROOT DEMO_FOLDER
try() {
    local source=$2/source.safetensors recipe=$2/recipe.yaml
    inside "$1" "tensorgraft doctor; tensorgraft recipes unwrap >/dev/null
        tensorgraft convert $source --recipe $recipe -o /tmp/resized.safetensors"
    cmp "$1/tmp/resized.safetensors" "$scratch/expected.safetensors"
    install "$1" xvfb xauth xdotool fonts-dejavu-core
    inside "$1" "xvfb-run bash -c 'tensorgraft $source --recipe $recipe &
        timeout 60 xdotool search --sync --onlyvisible --name \"recipe.yaml.*Tensorgraft\" getwindowname'"
}

demo=$project/resources/demo
"$project/build/bin/tensorgraft" convert "$demo/source.safetensors" --recipe "$demo/recipe.yaml" --device cpu \
    -o "$scratch/expected.safetensors"
debootstrap --variant=minbase "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$scratch/deb" "$@" >/dev/null
cp -a "$scratch/deb" "$scratch/tarball"

cp "$project"/build/tensorgraft_*.deb "$scratch/deb/tmp/"
install "$scratch/deb" '/tmp/*.deb'
try "$scratch/deb" /usr/share/tensorgraft/demo

tar -xf "$project"/build/tensorgraft-*.tar.zst -C "$scratch/tarball/opt" --strip-components=1
ln -s /opt/bin/tensorgraft "$scratch/tarball/usr/local/bin/"
try "$scratch/tarball" /opt/share/tensorgraft/demo
echo "both packages work"
