"""Checks that includes follow the layers of docs/architecture.md, with no cycle of directories."""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath

ROOT = Path(__file__).resolve().parents[1]
SOURCE_SUFFIXES = {".c", ".h", ".inc", ".cu", ".cuh"}

IO_BASE = {"io", "io/util", "io/codec"}
FORMAT_BASE = IO_BASE | {"io/crs", "io/conventions", "io/chunk", "io/checkpoint"}
PLANNING = {"io", "io/util", "kernels/graph"}
# The components that each component may include, besides kernels/core. A component is a directory
# with those of its subdirectories that have no row.
ALLOWED: dict[str, set[str]] = {
    "kernels/core": set(),
    "kernels/graph": set(),
    "kernels/common": {"kernels/graph"},
    "kernels/cpu": {"kernels/graph", "kernels/common"},
    "kernels/cuda": {"kernels/graph", "kernels/common"},
    "kernels/reference": {"kernels/graph"},
    "io/util": set(),
    "io": {"io/util"},
    "io/codec": {"io/util"},
    "io/crs": {"io/util"},
    "io/conventions": {"io", "io/util", "io/crs"},
    "io/chunk": IO_BASE | {"kernels/cpu"},
    "io/checkpoint": IO_BASE | {"io/chunk"},
    "io/hdf5": FORMAT_BASE,
    "io/tiff": FORMAT_BASE,
    "io/zarr": FORMAT_BASE,
    "io/stack": FORMAT_BASE,
    "io/image": {"io", "io/util", "io/checkpoint"},
    "io/weights": {"io", "io/util", "kernels/graph"},
    "scheduler/plan": PLANNING,
    "scheduler/device": PLANNING | {"scheduler/plan"},
    "scheduler/verify": PLANNING | {"scheduler/plan", "kernels/reference"},
    "scheduler": PLANNING | {"scheduler/plan", "scheduler/device", "scheduler/verify"},
}
LOWER_LAYERS = set(ALLOWED) - {"io/hdf5", "io/tiff", "io/zarr", "io/stack"}
ALLOWED |= {
    "src/options": LOWER_LAYERS | {"src"},
    "src/bench": LOWER_LAYERS | {"src/options"},
    "src/api": LOWER_LAYERS | {"src", "src/options", "src/bench"},
    "src/cli": {"src"},
    "src": set(),
}
FRONT_ENDS = {"src", "src/cli"}  # these see only the public header, not even kernels/core
# The only component that may include each of these libraries' headers.
LIBRARY_OWNERS = {
    r"hdf5\w*\.h|H5\w+\.h": "io/hdf5",
    r"tiff\w*\.h": "io/tiff",
    r"proj\w*\.h": "io/crs",
    r"cuda\w*\.h": "kernels/cuda",
    r"mpi\.h": "src/cli",
}


def get_component(path: PurePath) -> str | None:
    return next((str(parent) for parent in path.parents if str(parent) in ALLOWED), None)


def list_includes(root: Path) -> Iterator[tuple[PurePath, str, bool]]:
    """Yields the including file, the header, and whether the header is the project's own."""
    for layer in ("src", "scheduler", "io", "kernels"):
        for path in sorted((root / layer).rglob("*")):
            if path.suffix in SOURCE_SUFFIXES:
                text = path.read_text()
                for quote, header in re.findall(r'^#\s*include ([<"])(.+)[>"]', text, re.M):
                    yield path.relative_to(root), header, quote == '"'


def find_violations(root: Path) -> Iterator[str]:
    dependencies: dict[str, set[str]] = defaultdict(set)
    for path, header, is_own in list_includes(root):
        component = get_component(path)
        if component is None:
            yield f"{path}: its directory has no row in ALLOWED"
        elif is_own:
            allowed = ALLOWED[component] | {component}
            if component not in FRONT_ENDS:
                allowed.add("kernels/core")
            if get_component(PurePath(header)) not in allowed:
                yield f"{path}: {component} may not include {header}"
            if path.parent != PurePath(header).parent:
                dependencies[str(path.parent)].add(str(PurePath(header).parent))
        else:
            for pattern, owner in LIBRARY_OWNERS.items():
                if re.fullmatch(pattern, header) and component != owner:
                    yield f"{path}: only {owner} may include <{header}>"
    try:
        graphlib.TopologicalSorter(dependencies).prepare()
    except graphlib.CycleError as error:
        yield "directories form a cycle: " + " includes ".join(reversed(error.args[1]))


if __name__ == "__main__":
    violations = list(find_violations(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT))
    sys.exit("\n".join(violations) or 0)
