# What halotile needs to build, without root. scripts/setup.sh creates it in .conda/build.
name: halotile
channels: [conda-forge, nodefaults]
dependencies:
  - gcc=16
  - sysroot_linux-64=2.28
  - pkg-config
  - blosc
  - cmocka
  - expat
  - hdf5=*=nompi*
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
