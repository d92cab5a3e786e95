"""The config of `audit`."""

from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.data.answers import KINDS
from jgnnmi.data.tables.alignment import ROW_ORDERS
from jgnnmi.data.text import encoding_option
from jgnnmi.engine.configs import METHOD_SETTINGS, Attacking, Grid
from jgnnmi.errors import InputError
from jgnnmi.methods.registry import METHODS
from jgnnmi.options import Options, one_of, option, path, several, text, whole
from jgnnmi.registry import Choice
from jgnnmi.splits.registry import SAMPLERS
from jgnnmi.splits.split import EDGE_ACCESS, SETTINGS


class MemberType(Options):
    member_type: str | None = option(
        None, text, "in a HeteroData, the members' type, such as paper or user,rates,movie"
    )


class AuditConfig(Attacking, MemberType, Grid):
    """The attacks on a model trained elsewhere, and how to train shadows like it."""

    attacks: tuple[Choice, ...] | None = option(
        None,
        ATTACKS.parse,
        "attacks (default: all that the inputs allow, but the slow ones and blind)",
    )
    edge_access: str | None = option(
        None,
        one_of("edge access", EDGE_ACCESS),
        "the query graph of the model's outputs (default: all_edges; for link_prediction, orig)",
    )
    models: Choice | None = option(
        None, METHODS.parse_one, "the one method that trains the shadows"
    )
    samplers: Choice = option(
        "random", SAMPLERS.parse_one, "the one sampler that draws the shadows' members"
    )
    setting: str | None = option(
        None,
        one_of("setting", SETTINGS),
        "how the model was trained; if it is left out, shadows take the setting that fits",
    )
    class_order: tuple[str, ...] | None = option(
        None, several(text), "the class of each column of outputs that have no header"
    )
    row_order: str | None = option(
        None,
        one_of("row order", ROW_ORDERS),
        "whether outputs and masks without ids follow the node table or the ids: table or id",
    )
    outputs: str | None = option(
        None, one_of("form of outputs", KINDS), f"{', '.join(KINDS)} (default: as they look)"
    )
    encoding: str | None = encoding_option()
    private_file: str | None = option(None, path, "a saved model's, if it is not beside it")
    retrainings: int | None = option(
        None,
        whole(0, 1000),
        "further trainings, like the shadows', that show how the figures vary (default: 4; of a "
        "training function of your own, 0)",
    )
    write_shadows: str | None = option(
        None, path, "for a batch queue: write the shadows' members in this folder, and stop"
    )
    read_shadows: str | None = option(None, path, "then read their outputs back from it")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.write_shadows and (
            self.read_shadows or self.models or self.dry_run or self.limits()
        ):
            raise InputError(
                "write_shadows only writes lists; leave out read_shadows, models, dry_run and gates"
            )
        for name in (*METHOD_SETTINGS, "epsilons"):
            if isinstance(values := getattr(self, name), tuple) and len(values) > 1:
                raise InputError(
                    f"an audit's shadows have one {name.replace('epsilons', 'epsilon')}"
                )
