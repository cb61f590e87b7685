"""Names the rows that `kukri profile --output` writes, and gathers their speed-ups into suites."""

import statistics
from dataclasses import dataclass

from report.results import Result, Row

TIMES = "\N{MULTIPLICATION SIGN}"


def _dimensions(*extents: str) -> str:
    return "x".join(extents).replace("x", TIMES)


def _unusual(row: Row, **usual: str) -> list[str]:
    """The columns whose values are not the usual ones. For a value such as 2x2, that goes for any axis."""
    return [f"{name} {row[name]}" for name, value in usual.items() if set(row[name].split("x")) - {value, ""}]


def _type(row: Row, element: str) -> str:
    return element if row["precision"] in ("", "full") else row["precision"]


def _gemm_name(row: Row) -> list[str]:
    (element, a_order), (_, b_order) = row["A"].split(":"), row["B"].split(":")
    words = [_dimensions(row["m"], row["n"], row["k"]), _type(row, element), a_order[0] + b_order[0]]
    words += _unusual(row, batch="1", groups="0", weights="none")
    words += [f"{row['scales']} scales"] if row["scales"] not in ("none", "tensor") else []
    return words + ([row["epilogue"]] if row["epilogue"] != "none" else [])


def _conv_name(row: Row) -> list[str]:
    words = [_dimensions(row["images"], row["size"]), f"{row['channels']}→{row['filters']}"]
    words += [_dimensions(row["filter_size"]), _type(row, row["dtype"])]
    words += _unusual(row, stride="1", dilation="1", groups="1")
    return words + ([row["layout"]] if row["layout"] != "channels_last" else [])


def _routine_name(row: Row) -> list[str]:
    words = [row["operation"], f"n = {row['n']}", row["dtype"]]
    return words + _unusual(row, precision="full", batch="1", order="column")


def name_of(row: Row) -> str:
    """A convolution's name leaves out its pass."""
    describe = _conv_name if "pass" in row else _routine_name if "operation" in row else _gemm_name
    return ", ".join(describe(row))


@dataclass(frozen=True)
class Suite:
    name: str
    peer: str
    rows: list[Row]  # Those with a peer, of which there is at least one.

    @property
    def speed_ups(self) -> list[float]:
        return [float(row["speed_up"]) for row in self.rows]

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.speed_ups)

    @property
    def lowest(self) -> Row:
        return min(self.rows, key=lambda row: float(row["speed_up"]))


def _suite_name(result: Result, row: Row) -> str:
    part = result.part
    if part.form == "drawn":
        return ", ".join(
            filter(
                None,
                [row["suite"], row.get("pass") or row.get("operation"), "mma.sync" if "mma_sync" in part.name else ""],
            )
        )
    if part.form == "random":
        return "random, aligned" if all(int(row[side]) % 64 == 0 for side in "mnk") else "random, unaligned"
    return f"{row['suite']}, tuned" if part.form == "tuned" else part.name


def suites_of(result: Result) -> list[Suite]:
    groups: dict[str, list[Row]] = {}
    for row in result.rows:
        if row["speed_up"]:
            groups.setdefault(_suite_name(result, row), []).append(row)
    return [Suite(name, result.part.peer, rows) for name, rows in groups.items()]
