#!/bin/sh
# Installs what is missing of the named groups in packages.txt; "python" makes .venv. Without apt,
# the right to use it or a recent GCC, the groups "build" and "test" come from conda-forge,
# into .conda.
set -eu
cd "$(dirname "$0")/.."
PATH=$PWD/.conda/test/bin:$PATH

can_use_apt() {
    command -v apt-get >/dev/null && { [ "$(id -u)" = 0 ] || id -nG | grep -qwE 'sudo|admin' ||
        sudo -n true 2>/dev/null; }
}

# The Makefile accepts GCC 13 beside the CUDA toolkit.
has_old_compiler() {
    version=$("${CC:-cc}" -dumpversion 2>/dev/null) || return 0
    minimum=16
    ! command -v nvcc >/dev/null && [ ! -x /usr/local/cuda/bin/nvcc ] || minimum=13
    [ "${version%%.*}" -lt $minimum ]
}

install_from_conda() {
    case $1 in
    build)
        scripts/conda/create.sh .conda/build environment.yml
        if command -v nvcc >/dev/null || [ -e /dev/nvidiactl ]; then
            scripts/conda/create.sh .conda/cuda scripts/conda/cuda.yml
        fi
        ;;
    test) scripts/conda/create.sh .conda/test scripts/conda/test.yml ;;
    *) echo "halotile needs the equivalents of:$missing" >&2 ;;
    esac
}

install_group() {
    missing=
    # shellcheck disable=SC2013 # a list of words
    for package in $(sed -n "s/^$1 //p" scripts/packages.txt); do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    if [ -d .conda/build ] || { [ "$1" = build ] && has_old_compiler; }; then
        install_from_conda "$1"
    elif [ -z "$missing" ]; then
        return
    elif can_use_apt; then
        echo "Installing$missing"
        as_root='env'
        [ "$(id -u)" = 0 ] || as_root='sudo'
        $as_root apt-get update -qq
        # shellcheck disable=SC2086 # a list of words
        $as_root DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
    else
        install_from_conda "$1"
    fi
}

make_environment() {
    cmp -s scripts/requirements.txt .venv/requirements.txt && return
    python3 -m venv .venv
    .venv/bin/python -m pip install --quiet --disable-pip-version-check -r scripts/requirements.txt
    cp scripts/requirements.txt .venv/
}

for group in "$@"; do
    if [ "$group" = python ]; then
        make_environment
    else
        install_group "$group"
    fi
done
