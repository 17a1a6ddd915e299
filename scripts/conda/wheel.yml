channels: [conda-forge, nodefaults]
dependencies: [auditwheel, hatchling, patchelf, python, wheel]
