#!/bin/bash
# build.sh BUILD: builds the self-contained manylinux wheel in BUILD/dist, from conda-forge's packages.
set -euo pipefail
cd "$(dirname "$0")/../.."
mkdir -p "$1"
build=$(realpath "$1")
libraries=$build/manylinux/libraries cuda=$build/manylinux/cuda tools=$build/manylinux/tools
scripts/conda/create.sh "$libraries" environment.yml
scripts/conda/create.sh "$cuda" scripts/conda/cuda.yml
scripts/conda/create.sh "$tools" scripts/conda/wheel.yml

unset MAKEFLAGS PKG_CONFIG_PATH CPATH LIBRARY_PATH LD_LIBRARY_PATH
export PATH=$libraries/bin:$tools/bin:$PATH
export CC=gcc CFLAGS=${CFLAGS:--O2 -DNDEBUG} NVCC_CCBIN=$cuda/bin/g++
export NVCC=${CUDA_ARCHS:+$cuda/bin/nvcc}
export HALOTILE_BUILD=$build/manylinux
export MAKE='make CONDA= PROJ_LIBRARY=libproj-halotile.so PROJ_DATABASE=proj.db'
rm -rf "$HALOTILE_BUILD/unbundled"
"$tools/bin/hatchling" build --target wheel --directory "$HALOTILE_BUILD/unbundled"
"$tools/bin/python" scripts/wheel/bundle.py "$HALOTILE_BUILD"/unbundled/*.whl "$libraries" "$cuda" "$build/dist"
