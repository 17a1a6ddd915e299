"""The output's bits depend on the input and the steps alone."""

import functools
import json

import numpy as np
import pytest
from harness import count_gpus, filter_values, load_array, run_halotile, run_refused, save_array
from oracle import build_step_arguments
from random_cases import STEPS, generate_array, generate_case, generate_step


def generate_special_values(rng, dtype):
    """With missing elements, both zeros, subnormals, an infinity and a huge value."""
    values = generate_array(rng, (83, 301), dtype)
    values[60:, :40] = rng.choice([0.0, -0.0], (23, 40))
    values[60:, 260:] *= np.finfo(dtype).smallest_normal / 100
    values[:20, :90][rng.random((20, 90)) < 0.1] = -np.nan
    values[5, 200], values[30, 290] = np.inf, np.finfo(dtype).min
    return values


def generate_special_case(name):
    rng = np.random.default_rng(STEPS.index(name))
    values = generate_special_values(rng, "float64" if STEPS.index(name) % 3 == 2 else "float32")
    return values, [*build_step_arguments([generate_step(rng, name)]), "--verify", "all"]


def compute_bytes(*arguments, **options):
    return filter_values(*arguments, **options).tobytes()


@functools.cache
def is_isa_available(isa):
    """HALOTILE_ISA is only an upper limit."""
    return (
        json.loads(run_halotile("info", "--json", env={"HALOTILE_ISA": isa}).stdout)["cpu"]["name"]
        == isa
    )


@pytest.mark.parametrize(
    ("isa", "threads", "rows"), [("avx512", 1, 83), ("avx2", 3, 5), ("baseline", 3, 5)]
)
@pytest.mark.parametrize("name", STEPS)
def test_across_instruction_sets_threads_and_bands(name, isa, threads, rows):
    if not is_isa_available(isa):
        pytest.skip(f"no {isa}")
    values, arguments = generate_special_case(name)

    def compute_on(isa, threads, rows):
        options = "--devices", "cpu", "--threads", threads, "--band-rows", rows
        return compute_bytes(values, *arguments, *options, env={"HALOTILE_ISA": isa})

    assert compute_on(isa, threads, rows) == compute_on("baseline", 2, 17)


@pytest.mark.parametrize("name", STEPS)
def test_across_devices(name, device):
    values, arguments = generate_special_case(name)
    expected = compute_bytes(values, *arguments, "--devices", "cpu")
    devices = "cpu,cpu" if device == "cpu" else "cuda"
    assert compute_bytes(values, *arguments, "--devices", devices, "--band-rows", 19) == expected


def test_across_devices_when_the_gpu_fails():
    """These variables leave the driver no code that it may run, so every launch fails."""
    if not count_gpus():
        pytest.skip("no GPU")
    values, arguments = generate_special_case("gaussian")
    expected = compute_bytes(values, *arguments, "--devices", "cpu")
    no_code = {"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1"}
    command = "filter", "in.h5", "again.h5", *arguments, "--band-rows", 10, "--devices"
    assert "no other device is left" in run_refused(*command, "cuda", status=1, env=no_code)
    assert "other devices took over" in run_halotile(*command, "cuda,cpu", env=no_code).stderr
    assert load_array("again.h5").tobytes() == expected


@pytest.mark.parametrize("seed", range(200, 210))
def test_random_case_across_devices(seed):
    if not count_gpus():
        pytest.skip("no GPU")
    case = generate_case(seed)
    results = {
        compute_bytes(case.stored, *case.build_arguments(), "--devices", devices, attrs=case.attrs)
        for devices in ("cpu", "cuda:0,cuda:0,cpu" if seed % 2 else "cuda")
    }
    assert len(results) == 1


def test_across_layouts_and_budgets():
    values = np.random.default_rng(1).random((70, 30011), np.float32)
    steps = "--box", 21, "--gradient", 1, "--edge", "wrap"
    expected = compute_bytes(values, *steps)
    assert (
        compute_bytes(values.astype(">f4"), *steps, "--memory", "16M", "--threads", 2) == expected
    )
    for storage in ({"chunks": (13, 1001), "compression": "lzf"}, {"chunks": (70, 37)}):
        run_halotile(
            "filter",
            save_array("in.h5", values, **storage),
            "out.h5",
            "--force",
            "--no-sync",
            *steps,
        )
        assert load_array("out.h5").tobytes() == expected


@pytest.mark.parametrize("step", [("--gaussian", 2), ("--box", 19), ("--sharpen", "1,2")])
def test_missing_element_changes_no_bit_outside_its_windows(step, device):
    values = np.random.default_rng(2).random((64, 200), np.float32)
    complete = filter_values(values, *step, "--devices", "cpu")
    values[30, 100] = np.nan
    with_missing = filter_values(values, *step, "--devices", device)
    complete[21:40, 91:110] = with_missing[21:40, 91:110] = 0
    assert with_missing.tobytes() == complete.tobytes()


@pytest.mark.parametrize("seed", range(300, 330))
def test_chain_equals_separate_runs_of_its_steps(seed):
    case = generate_case(seed)

    def run_steps(source, target, steps):
        rules = case.rules.build_arguments(steps)
        run_halotile("filter", source, target, *build_step_arguments(steps), *rules, "--no-sync")
        return target

    source = save_array("0.h5", case.stored, case.attrs)
    run_steps(source, "chain.h5", case.steps)
    for count, step in enumerate(case.steps, 1):
        source = run_steps(source, f"{count}.h5", [step])
    assert load_array("chain.h5").tobytes() == load_array(source).tobytes()
