# rattler-build build --recipe scripts/conda/recipe.yaml --channel conda-forge
# The package is for the CPU alone; the wheel has the GPU code.
package:
  name: halotile
  version: 0.3.0

source:
  path: ../..

build:
  script:
    - make -j"$CPU_COUNT" NVCC= MPICC= PKG_CONFIG=pkg-config PREFIX="$PREFIX" install
    - NVCC= HALOTILE_BUILD=build python -m pip install --no-deps --no-build-isolation .

requirements:
  build:
    - gcc_linux-64 16.*
    - sysroot_linux-64 2.28.*
    - binutils
    - make
    - pkg-config
  host:
    - blosc
    - expat
    - hdf5 * nompi*
    - isa-l
    - jansson
    - libaec
    - libdeflate
    - liblzf
    - libpng
    - libtiff
    - lz4-c
    - proj
    - xxhash
    - zlib
    - zstd
    - hatchling
    - pip
    - python
  run:
    - numpy >=1.23
    - python

tests:
  - script:
      - halotile generate random in.h5 --shape 300x400
      - halotile filter in.h5 out.tif --gaussian 2
      - python -c "import halotile; halotile.verify('out.tif'); halotile.ndimage.sobel([1, 2])"

about:
  summary: Fast filters for HDF5, netCDF, TIFF and Zarr arrays too large for memory
