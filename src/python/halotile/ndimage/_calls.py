"""Plans: the library calls that make up a filter. One call filters two or three axes."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .._errors import UsageError
from .._library import Setting, Weights
from .._settings import format_value

MAX_CALL_AXES = 3


class Axis(NamedTuple):
    """What happens along one axis. The defaults leave it unchanged."""

    number: int
    edge: str = "nearest"
    origin: int = 0
    size: int = 1
    taps: Weights | None = None
    sigma: float = 1
    order: int = 0
    radius: int = 0  # so a single tap: 1 for the Gaussian, and 0 for its slope

    def get_halo(self) -> int:
        """The largest distance between an element and a member of its window."""
        return max(self.radius, self.size // 2 + abs(self.origin))


def format_list(axes: Sequence[Axis], member: str) -> str:
    return format_value([getattr(axis, member) for axis in axes])


class Call(NamedTuple):
    axes: tuple[Axis, ...]  # (y, x) or (z, y, x), in the array's order
    steps: list[Setting]

    def get_settings(self) -> list[Setting]:
        """For an array whose last axes are the call's."""
        rules = [(name, format_list(self.axes, name)) for name in ("edge", "origin")]
        return [*self.steps, *rules]

    def get_axis_order(self, rank: int) -> tuple[int, ...]:
        """The permutation that puts this call's axes last; empty for a vector."""
        numbers = [axis.number for axis in self.axes]
        return (
            (*(axis for axis in range(rank) if axis not in numbers), *numbers) if rank > 1 else ()
        )


class Plan(NamedTuple):
    calls: list[Call]  # each filters the result of the one before
    selects_elements: bool = False  # every result is an element of the input, so the type is kept
    is_linear: bool = True
    is_split: bool = False  # one window takes several calls
    # 1 or -1: the result is this sign times the input minus the result of the calls.
    residual_sign: int = 0

    def get_padding_values(self) -> set[float]:
        """The constants, other than 0, that the calls pad with."""
        edges = [axis.edge for call in self.calls for axis in call.axes]
        return {float(edge.partition("=")[2]) for edge in edges if "=" in edge}

    def check_input(self, input_type: str, missing: str) -> None:
        """Refuses what these calls would get wrong."""
        if missing != "spread" and self.is_split:
            raise UsageError(
                f"missing={missing!r} works over three axes at most; choose with axes="
            )
        if input_type == "bool" and self.selects_elements and self.get_padding_values() - {1}:
            raise UsageError("cval must be 0 or 1 for an array of bool")


StepBuilder = Callable[[Sequence[Axis]], list[Setting]]


def build_call(build_steps: StepBuilder, axes: Iterable[Axis], rank: int) -> Call:
    """A lone axis is paired so that the array's last axis, the one adjacent in memory, is x."""
    ordered = sorted(axes, key=lambda axis: axis.number)
    if len(ordered) > MAX_CALL_AXES:
        raise UsageError(
            f"this filter spans {len(ordered)} axes, and the limit is {MAX_CALL_AXES}; "
            "choose with axes="
        )
    if len(ordered) < 2 and not any(axis.number == rank - 1 for axis in ordered):
        ordered.append(Axis(rank - 1))
    if len(ordered) < 2:
        ordered.insert(0, Axis(rank - 2))
    return Call(tuple(ordered), build_steps(ordered))


def build_separable_plan(build_steps: StepBuilder, axes: Iterable[Axis], rank: int) -> Plan:
    ordered = sorted(axes, key=lambda axis: axis.number)
    groups = [ordered[-MAX_CALL_AXES:], *([axis] for axis in ordered[:-MAX_CALL_AXES])]
    return Plan(
        [build_call(build_steps, group, rank) for group in groups], is_split=len(groups) > 1
    )
