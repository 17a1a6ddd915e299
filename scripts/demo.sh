#!/bin/bash
# Generates terrain in the build directory, computes its hillshade, and draws both.
set -euo pipefail
cd -- "${1:-build}"

show() {
    printf '\n$ halotile %s\n' "$*"
    ./halotile "$@"
}

# Noise at four scales resembles hills. Heights are in metres, on a grid of 30 m.
hills='2e5 * abs(gaussian(x, 64) - 0.5) + 3e4 * abs(gaussian(x, 24) - 0.5)'
hills+=' + 3e3 * abs(gaussian(x, 8) - 0.5) + 150 * gaussian(x, 2)'
show generate random demo-noise.h5 --shape 1536x2048 --force
show filter demo-noise.h5 demo-terrain.tif --expr "2500 - ($hills)" --units m --force
show filter demo-terrain.tif demo-shade.tif --hillshade --spacing 30 --compress zstd --force
show preview demo-terrain.tif demo-before.png --size 440 --colorbar --title Elevation --force
show preview demo-shade.tif demo-after.png --size 440 --colors gray --title Hillshade --force
printf '\nLook at %s and %s\n' "$PWD/demo-before.png" "$PWD/demo-after.png"
