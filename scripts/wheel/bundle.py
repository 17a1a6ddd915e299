"""Adds to a wheel every library that it needs but glibc, with their licences, and audits it.

auditwheel's own repair would leave out libstdc++, zlib and expat, which a bare system lacks, and
PROJ, which is loaded at run time.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PLATFORM = "manylinux_2_28_x86_64"
GLIBC = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread)\.so")
# The private copies get symbol versions of their own, which no system library can satisfy.
SYSTEM_VERSION = re.compile(rb"\0(GLIBCXX|CXXABI|ZLIB)_\d")
# HDF5 and PROJ link these to reach URLs, which halotile refuses. They would bring a TLS stack.
NETWORK = re.compile(r"lib(aws-|curl)")
NETWORK_SYMBOL = re.compile(r"(aws|curl)_")
NETWORK_PLACEHOLDER = "libnonetwork-halotile.so"
# Statically linked, so no shared library leads to their licences.
STATIC_PACKAGES = ("cuda-cudart-static_linux-64", "cuda-cccl_linux-64")


def run_tool(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def get_private_name(soname: str) -> str:
    """The dynamic loader identifies libraries by name, and other packages bring the same ones."""
    return soname.partition(".so")[0] + "-halotile.so"


def list_symbols(library: Path, selection: str) -> list[str]:
    lines = run_tool(
        "nm", "-D", "--format=just-symbols", "--without-symbol-versions", selection, library
    )
    return lines.split()


def replace_prefix(data: bytes, prefix: Path) -> bytes:
    """conda has written its prefix into search paths. On another machine anyone might create it."""
    old, new = bytes(prefix), b"/usr/local"
    strings = re.compile(re.escape(old) + rb"[^\0]*")
    return strings.sub(lambda match: match[0].replace(old, new).ljust(len(match[0]), b"\0"), data)


class Bundle:
    def __init__(self, package: Path, prefix: Path) -> None:
        self.directory, self.prefix = package / "libs", prefix
        self.directory.mkdir()
        self.sources: dict[str, Path] = {}
        self.network_symbols: set[str] = set()

    def add_library(self, soname: str) -> str:
        name = get_private_name(soname)
        if name not in self.sources:
            self.sources[name] = (self.prefix / "lib" / soname).resolve()
            copy = self.directory / name
            copy.write_bytes(replace_prefix(self.sources[name].read_bytes(), self.prefix))
            run_tool("strip", "--strip-unneeded", copy)
            run_tool("patchelf", "--set-soname", name, copy)
            self.link_dependencies(copy, "$ORIGIN")
        return name

    def link_dependencies(self, binary: Path, search_path: str) -> None:
        binary.write_bytes(SYSTEM_VERSION.sub(lambda match: match[0].lower(), binary.read_bytes()))
        for soname in run_tool("patchelf", "--print-needed", binary).split():
            if NETWORK.match(soname):
                undefined = list_symbols(binary, "--undefined-only")
                self.network_symbols.update(filter(NETWORK_SYMBOL.match, undefined))
                run_tool("patchelf", "--replace-needed", soname, NETWORK_PLACEHOLDER, binary)
            elif not (GLIBC.match(soname) or soname.startswith("libhalotile")):
                run_tool("patchelf", "--replace-needed", soname, self.add_library(soname), binary)
        run_tool("patchelf", "--remove-rpath", binary)
        run_tool("patchelf", "--force-rpath", "--set-rpath", search_path, binary)

    def create_network_placeholder(self) -> None:
        """Resolves the symbols of the omitted libraries, to functions that trap."""
        source = "".join(
            f"void {s}(void) {{ __builtin_trap(); }}" for s in sorted(self.network_symbols)
        )
        path = self.directory / NETWORK_PLACEHOLDER
        command = ["gcc", "-shared", "-nostdlib", "-s", "-xc", "-", "-o", str(path)]
        subprocess.run(command, input=source, text=True, check=True)
        run_tool("patchelf", "--remove-rpath", path)

    def isolate_cxx_runtime(self, binaries: list[Path], map_file: Path) -> None:
        """Renames its symbols. Otherwise some would bind to a libstdc++ that the process has loaded
        globally, as PyTorch does, and the state of two runtimes would mix."""
        symbols = list_symbols(self.directory / get_private_name("libstdc++.so"), "--defined-only")
        names = sorted({symbol for symbol in symbols if symbol.startswith("_")})
        map_file.write_text("".join(f"{name} halotile{name}\n" for name in names))
        for binary in (*binaries, *self.directory.glob("*.so")):
            if "libstdc++" in binary.name + run_tool("patchelf", "--print-needed", binary):
                run_tool("patchelf", "--rename-dynamic-symbols", map_file, binary)


def copy_package_licences(record: dict[str, Any], directory: Path) -> None:
    package = Path(record["extracted_package_dir"])
    sources = [path for name in ("info", "share") for path in package.glob(f"{name}/licenses")]
    if not sources and record["license"] != "blessing":  # SQLite is in the public domain
        sys.exit(f"{record['name']} has no licence file, so it cannot be bundled")
    for source in sources:
        shutil.copytree(source, directory, dirs_exist_ok=True)


def copy_licences(prefixes: list[Path], libraries: list[Path], directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    lines = []
    for prefix in prefixes:
        for record_file in sorted(prefix.glob("conda-meta/*.json")):
            record = json.loads(record_file.read_text())
            if record["name"] == "ld_impl_linux-64":  # GCC's libraries have only their exception
                text = Path(record["extracted_package_dir"], "info/licenses/COPYING3")
                shutil.copy(text, directory / "GPL-3.0.txt")
            is_bundled = any(prefix / file in libraries for file in record["files"])
            if is_bundled or record["name"] in STATIC_PACKAGES:
                copy_package_licences(record, directory / record["name"])
                lines.append(f"{record['name']} {record['version']}: {record['license']}\n")
    (directory / "BUNDLED.txt").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("wheel", "libraries", "cuda", "output_directory"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        temporary = Path(name)
        run_tool("wheel", "unpack", "--dest", temporary, arguments.wheel)
        (root,) = temporary.iterdir()
        bundle = Bundle(root / "halotile", arguments.libraries)
        binaries = [root / "halotile" / "libhalotile.so.0", root / "halotile" / "halotile"]
        for binary in binaries:
            run_tool("strip", "--strip-unneeded", binary)
            bundle.link_dependencies(binary, "$ORIGIN:$ORIGIN/libs")
        run_tool("patchelf", "--remove-rpath", *root.glob("*.data/scripts/halotile"))
        bundle.add_library("libproj.so")
        shutil.copy(arguments.libraries / "share/proj/proj.db", bundle.directory)
        bundle.create_network_placeholder()
        bundle.isolate_cxx_runtime(binaries, temporary / "symbols.txt")
        (dist_info,) = root.glob("*.dist-info")
        prefixes = [arguments.libraries, arguments.cuda]
        copy_licences(prefixes, list(bundle.sources.values()), dist_info / "licenses")
        run_tool("wheel", "pack", "--dest-dir", temporary, root)
        options = ["--plat", PLATFORM, "--only-plat", "--wheel-dir", arguments.output_directory]
        run_tool("auditwheel", "repair", *options, *temporary.glob("*.whl"))


if __name__ == "__main__":
    main()
