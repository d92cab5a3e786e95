"""`reproduce`: a paper's protocol, with our figures beside the published ones."""

import os
from pathlib import Path
from typing import Any

from jgnnmi.commands import gap_paper, structure_paper
from jgnnmi.data.load import load
from jgnnmi.engine.configs import MOST_RUNS, Sweeping, executed_as_configured
from jgnnmi.engine.driver import run
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.results_folder import Pieces, run_in_folder
from jgnnmi.errors import InputError
from jgnnmi.options import number, one_of, option, path, several, text, whole
from jgnnmi.results.tables import Results

# Each has `CHOICES`, the published values of its lists; `DEFAULTS`; `plan`; and `beside_published`.
_PAPERS: dict[str, Any] = {"structure": structure_paper, "gap": gap_paper}
_OWN_FIELDS = {name for paper in _PAPERS.values() for name in paper.DEFAULTS}

_numbers = several(number(lambda value: value > 0, "above 0"))


class ReproduceConfig(Sweeping):
    """Which paper to reproduce, and which of its cells. By default all are run."""

    paper: str = option(
        "structure",
        one_of("paper", _PAPERS),
        "structure, the study of membership inference; or gap, GAP's Table 2 and Figure 6",
    )
    datasets: tuple[str, ...] | None = option(
        None, several(text), "graphs (default: the study's three, or those of GAP's that are there)"
    )
    data_dir: str | None = option(None, path, "where named sets lie (default: JGNNMI_DATA_DIR)")
    models: tuple[str, ...] | None = option(None, several(text), "some of the paper's methods")
    samplers: tuple[str, ...] | None = option(None, several(text), "structure: random, snowball")
    train_fractions: tuple[float, ...] | None = option(None, _numbers, "structure: 0.1, 0.5")
    splits: int | None = option(
        None, whole(1, MOST_RUNS), "structure: training graphs for each cell (default: 5)"
    )
    epsilons: tuple[float, ...] | None = option(
        None, _numbers, "gap: some of its budgets; 4 and 8 hold Table 2"
    )
    repeats: int | None = option(
        None, whole(1, MOST_RUNS), "gap: trainings of each cell (default: 10)"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        paper = _PAPERS[self.paper]
        for name in sorted(_OWN_FIELDS):
            given = getattr(self, name)
            if given is None:
                given = paper.DEFAULTS.get(name)
            elif name not in paper.DEFAULTS:
                raise InputError(f"the paper {self.paper} has no {name}; leave it out")
            elif choices := paper.CHOICES.get(name):
                given = tuple(_published_value(name, each, choices) for each in given)
            object.__setattr__(self, name, given)


def _published_value(field: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if isinstance(value, str):
        return one_of(f"published {field.removesuffix('s')}", choices)(field, value)
    if value not in choices:
        *others, last = choices
        raise InputError(f"{field} must be {', '.join(map(str, others))} or {last}, as published")
    return value


@executed_as_configured
def reproduce(
    config: ReproduceConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Runs a paper's protocol, and sets each cell beside the published one.

    For `structure`, there are a study's tables and `degrees`, the paper's Table II beside ours;
    `agreement`, the mean and largest absolute difference of each figure; and `controls`, the
    degree control's cells. For `gap`, `summary` is Figure 6, `table_2` is that table, and `grid`
    has every choice of settings. `out` and `progress` are as in `study`.

    Examples:
        >>> cell = {"models": "gcn", "samplers": "random", "train_fractions": 0.1}
        >>> results = reproduce(ReproduceConfig(datasets="cora", splits=1, **cell))
        >>> results.summary["published_advantage"].round(2).tolist()[0]
        0.86
    """
    config = config or ReproduceConfig()
    paper, given = _PAPERS[config.paper], config.given()
    names = config.datasets or gap_paper.present_graphs(config.data_dir)
    graphs = {name: load(name, config.data_dir) for name in names}
    protocol = {k: v for k, v in given.items() if k not in ("paper", "datasets", "data_dir")}
    plans = {name: paper.plan(name, graph, protocol) for name, graph in graphs.items()}

    def work(pieces: Pieces, new_bar: NewBar) -> Results:
        return paper.beside_published({k: run(p, pieces, new_bar) for k, p in plans.items()})

    data_dir = config.data_dir and Path(config.data_dir).expanduser().resolve()
    flags = {"datasets": names, "data_dir": data_dir}
    return run_in_folder(
        out, "reproduce", config, work, [*graphs.values()], flags, progress=progress
    )
