#!/bin/sh
# create.sh PREFIX FILE: makes PREFIX the conda environment that FILE describes.
set -eu
cmp -s "$2" "$1/.environment.yml" && exit
conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "This needs micromamba, mamba or conda; see https://conda-forge.org/download" >&2
    exit 1
}
echo "Installing the packages of $2 in $1"
rm -rf "$1"
"$conda" env create --yes --quiet --prefix "$(realpath -m "$1")" --file "$2"
cp "$2" "$1/.environment.yml"
