"""Times the terrain steps against gdaldem, --region against a whole run, and robust steps."""

import argparse
import shutil
import tempfile
from pathlib import Path

from inputs import InputSpec
from timing import Bench


def time_terrain(bench: Bench, side: int) -> None:
    """Both programs read and write tiled GeoTIFF. gdaldem has no threads."""
    if not shutil.which("gdaldem"):
        print("gdaldem is not installed; skipping the terrain steps")
        return
    bench.prepare_input(InputSpec((side, side)))
    grid = ["-a_srs", "EPSG:32633", "-a_ullr", 0, 30 * side, 30 * side, 0, "-co", "TILED=YES"]
    source = bench.directory / "in.tif"
    bench.run_once(["gdal_translate", "-q", *grid, bench.source, source], cold=False)
    hdf5_target, bench.target = bench.target, bench.directory / "out.tif"
    for step in ("slope", "aspect", "hillshade"):
        files = [source, bench.target]
        own = bench.time_command(
            [bench.build / "halotile", "filter", *files, f"--{step}", "--no-sync", "--quiet"]
        )
        peer = bench.time_command(
            ["gdaldem", step, *files, "-q", "-compute_edges", "-co", "TILED=YES"]
        )
        print(f"--{step}: {own:.3f} s, gdaldem {peer:.3f} s, {peer / own:.1f}x (target 5x)")
    bench.target.unlink()
    source.unlink()
    bench.target = hdf5_target


def time_region(bench: Bench, side: int) -> None:
    """A region of one element stands for the start-up."""
    for chunks in (None, (256, 256)):
        spec = InputSpec((side, side), chunks=chunks, codec="gzip" if chunks else "none")
        bench.prepare_input(spec)
        part = f"{side // 2}:{side // 2 + side // 10}"
        start_up, region, whole = bench.time_variants(
            "--gaussian 2 --region 0:1,0:1", f"--gaussian 2 --region {part},{part}", "--gaussian 2"
        ).values()
        share = (region - start_up) / (whole - start_up)
        print(
            f"{spec}: 1% region {region:.4f} s, whole {whole:.3f} s, "
            f"start-up {start_up:.4f} s, {share:.1%} (target 5%)"
        )


def time_steps(bench: Bench, side: int) -> None:
    steps = (
        "--gaussian 2",
        "--gaussian 2 --edge odd",
        "--gradient 2 --missing spread",
        "--gradient 2",
        "--slope --spacing 30",
        "--despike 3:3",
        "--fill-missing 2",
    )
    for missing_fraction in (0, 0.2):
        spec = InputSpec((side, side), missing_fraction=missing_fraction)
        bench.prepare_input(spec)
        for step in steps:
            print(f"{spec}: {step}: {bench.time_halotile(step):.3f} s")


def main() -> None:
    cases = {"terrain": time_terrain, "region": time_region, "steps": time_steps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--side", type=int, default=16384, help="of the square input")
    parser.add_argument("--seconds", type=float, default=2, help="time budget of each command")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--directory", type=Path, help="for the input and output files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        cases[options.case](Bench(options.build, Path(directory), options.seconds), options.side)


if __name__ == "__main__":
    main()
