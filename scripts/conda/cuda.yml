# nvcc rejects GCC 16 as its host compiler, so it cannot share the environment of environment.yml.
# Code from CUDA 13.0 runs on every driver from 580.
channels: [conda-forge, nodefaults]
dependencies:
  - cuda-version=13.0
  - cuda-nvcc-impl
  - gxx=14
  - sysroot_linux-64=2.28
