"""Runs C test programs and pytest files, and ends with one count of both.

run.py PATH...            the given programs, and the given Python files or directories
run.py --directory NAME   the tests of src, scheduler, io or kernels that take seconds, not minutes
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

OUTCOMES = {"OK": "passed", "FAILED": "failed", "ERROR": "failed", "SKIPPED": "skipped"}

# For each source directory, the names after "test_" of its C programs and of its Python files.
DIRECTORY_TESTS = {
    "kernels": ("graph kernels kernels_cpu layout rank reference statistics", "pitfalls"),
    "io": (
        "chunk_store codec output read tiff weights",
        "chunk_index conventions input_names metadata output_conventions value_encoding",
    ),
    "scheduler": (
        "dispatcher pipeline pipeline_outputs plan plan_volumes resource_limits verify",
        "verify",
    ),
    "src": ("api bench named_arrays", "bad_steps ndimage options quantities recipe report"),
}


def run_cmocka(program):
    process = subprocess.run([program], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    results = set(re.findall(r"^\[ +(OK|FAILED|ERROR|SKIPPED) +\] (\w+)$", process.stdout, re.M))
    counts = Counter(OUTCOMES[outcome] for outcome, _ in results)
    lines = []
    if process.returncode or not results:
        counts["failed"] = max(counts["failed"], 1)
        lines.append(process.stdout)
    lines.append(f"{program}: {dict(counts)}")
    skipped = sorted(name for outcome, name in results if outcome == "SKIPPED")
    lines += [f"  skipped, because the hardware is absent: {name}" for name in skipped]
    print("\n".join(lines), flush=True)
    return counts


def run_pytest(paths):
    counts = Counter()
    with tempfile.TemporaryDirectory() as directory:
        results = Path(directory, "results.xml")
        options = ["-q", "-rfEs", "-n", "auto", "--maxprocesses=8", f"--junitxml={results}"]
        status = subprocess.call([sys.executable, "-m", "pytest", *options, *paths])
        for case in ElementTree.parse(results).iter("testcase") if results.exists() else []:
            tags = {child.tag for child in case}
            failed = tags & {"failure", "error"}
            counts["failed" if failed else "skipped" if "skipped" in tags else "passed"] += 1
    if status:
        counts["failed"] = max(counts["failed"], 1)
    return counts


def list_directory_tests(directory):
    if directory not in DIRECTORY_TESTS:
        sys.exit(f"{directory} has no tests of its own; choose {', '.join(DIRECTORY_TESTS)}")
    programs, python_files = map(str.split, DIRECTORY_TESTS[directory])
    build = os.environ.get("HALOTILE_BUILD", "build")
    return [f"{build}/tests/test_{name}" for name in programs] + [
        f"tests/python/test_{name}.py" for name in python_files
    ]


def main(arguments):
    paths = list_directory_tests(arguments[1]) if arguments[0] == "--directory" else arguments
    python_paths = [path for path in paths if path.startswith("tests/python")]
    programs = [path for path in paths if path not in python_paths]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        total = sum(pool.map(run_cmocka, programs), Counter())
    if python_paths:
        total += run_pytest(python_paths)
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return total["failed"] > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
