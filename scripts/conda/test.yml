# The programs that the tests run. They would hold back the libraries of environment.yml.
channels: [conda-forge, nodefaults]
dependencies: [git, libgdal-core, libnetcdf, python=3.13]
