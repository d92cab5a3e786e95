"""What every audited model has, however it was given: its task, its members and its outputs."""

import dataclasses
from typing import Any

from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.adapters.pyg_model import as_training
from jgnnmi.adapters.user_functions import parameter_among
from jgnnmi.attacks.protocol import Outputs
from jgnnmi.data.graph import is_path
from jgnnmi.data.tables.alignment import Order
from jgnnmi.defences.protocol import Combined, Defence
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.methods.functions import FunctionMethod, Train
from jgnnmi.results.models import SavedModel
from jgnnmi.supplied.answers import AnswerReader
from jgnnmi.supplied.config import AuditConfig
from jgnnmi.supplied.members import Groups
from jgnnmi.supplied.misalignment import reversed_members
from jgnnmi.supplied.opened import Opened


class Supplied:
    """Parses and checks `audit`'s inputs. A subclass opens one kind of model.

    Attributes:
        config: With the query graph settled.
        task: With the labels that shadows are trained on.
        scored: The same without the labels of validation examples, or those that mean "unknown".
        groups: The members, and any validation examples.
        query: The config's query graph.
        outputs: The model's, on that.
        reader: It has read those, and reads any given shadows' in the same way.
        withheld: What the outputs leave out, such as all but the top class, as a defence.
        saved: The model, if it is one that we saved.
        setting: Inductive or transductive, if its private file, the config or the task says.
        figures: Its accuracy, if the task's labels are its own predictions and would misstate it.
    """

    task: Any
    scored: Any
    groups: Groups
    outputs: Outputs

    def __init__(
        self, data: Opened, model: Any, config: AuditConfig, call: Call | None, notes: Notes
    ) -> None:
        if call is not None and (not callable(call) or is_path(model) or hasattr(model, "shape")):
            raise InputError("call must be a function of a model and a Data, and needs a model")
        task, access = data.task, config.edge_access or data.task.usual_query
        task.refuse_lacking([access], filter(None, [config.setting]))
        self.config, self.notes = dataclasses.replace(config, edge_access=access), notes
        self.edge_access: str = access
        self.setting = config.setting if len(task.settings) > 1 else task.settings[0]
        self.saved: SavedModel | None = None
        self.figures: dict[str, Any] = {}
        self.withheld: Defence = Combined()
        self._module, self._call, self._holder = model, call, data.holder
        self._order = order_of(config, notes)
        self._open(data, model)

    def shadow_method(self, train: Train) -> FunctionMethod:
        """The user's training, whose models are run as the audited one is."""
        train = as_training(train, [self.task.width], self._holder, self._call, self._module)
        return FunctionMethod(self._checked(train), draws=self.reader.draws)

    def _open(self, data: Opened, model: Any) -> None:
        raise NotImplementedError

    def _read(self, task: Any, model: Any) -> None:
        self._ask_about(task)
        self.outputs = self.reader.outputs(model, self.query, "the model's output")
        if self.reader.draws > 1:
            self.notes.tell(
                "the model answers at random, as with dropout left on, so each answer is the mean "
                f"of {self.reader.draws}, which an attacker can take too"
            )

    def _ask_about(self, task: Any) -> None:
        self.task, self.reader = task, AnswerReader(task, self._order)
        self.query = self.reader.query_of(self.groups.members, self.edge_access)

    def _check_members(self, more: str = "") -> None:
        for doubt in reversed_members(self.scored, self.groups.members, self.outputs.logits):
            self.notes.doubt(f"{doubt}; {more}" if more else doubt)

    def _checked(self, function: Any) -> Any:
        """A function of arrays gets one array for the edges, and `edge_weight` comes first."""
        names: Any = getattr(self._holder.data, "keys", tuple)()
        if {"edge_weight", "edge_attr"} <= {*names} and parameter_among(function, ["edge_attr"]):
            raise InputError(
                "the data has both edge_weight and edge_attr, and a function of arrays gets only "
                "one; remove the other, or give a module with call"
            )
        return function


def order_of(config: AuditConfig, notes: Notes) -> Order:
    return Order(config.class_order, config.row_order, notes.warn, config.outputs, config.encoding)
