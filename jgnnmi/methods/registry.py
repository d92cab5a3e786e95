"""The methods by name. A line here gives a method's settings their flags and config fields."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import flax.linen as nn

from jgnnmi.errors import InputError
from jgnnmi.methods import graph_classifiers as graphs
from jgnnmi.methods import link_predictors as links
from jgnnmi.methods import node_regressors as values
from jgnnmi.methods.flax_models import FlaxMethod
from jgnnmi.methods.functions import FunctionMethod
from jgnnmi.methods.gap import GAP, EdgePrivateGAP, NodePrivateGAP
from jgnnmi.methods.mlp import MLPMethod, NodePrivateMLP
from jgnnmi.methods.node_votes import NodePrivateVotes
from jgnnmi.methods.plain import GATMethod, GCNMethod, GraphSAGEMethod
from jgnnmi.methods.progap import EdgePrivateProGAP, NodePrivateProGAP, ProGAP
from jgnnmi.methods.protocol import Method, check_method
from jgnnmi.methods.sage import SAGE, EdgePrivateSAGE, NodePrivateSAGE
from jgnnmi.methods.votes import EdgePrivateVotes, Votes
from jgnnmi.registry import Registry
from jgnnmi.tasks import Task
from jgnnmi.training.models import is_nnx_module

# Raise it when all methods, or a sampler, change by more than rounding; saved shadows are then
# stale. Where one method changes, raise its own count, so that the others' shadows stay in use.
REVISION = 1
_OWN_REVISIONS: dict[type[Method], int] = {NodePrivateVotes: 1}

# The study's three models, as the other tasks train them.
_FOR_OTHER_TASKS: dict[type[Method], tuple[type[Method], ...]] = {
    GCNMethod: (links.LinkGCN, graphs.GraphGCN, values.GCNRegressor),
    GraphSAGEMethod: (links.LinkGraphSAGE, graphs.GraphSAGEOnGraphs, values.GraphSAGERegressor),
    GATMethod: (links.LinkGAT, graphs.GraphGAT, values.GATRegressor),
}


def suited_to(task: Task, method: Method) -> Method:
    """The method's form for that task, if it has one, with the settings that were changed."""
    forms = _FOR_OTHER_TASKS.get(type(method), ())
    if not (form := next((each() for each in forms if isinstance(task, each.needs_task)), None)):
        return method
    usual = type(method)().settings()
    changed = {name: value for name, value in method.settings().items() if value != usual[name]}
    if lacking := changed.keys() - form.settings().keys():
        raise InputError(f"for {task.title}, this model has no setting {min(lacking)}")
    return dataclasses.replace(form, **changed)


def revision_of(method: Method) -> int:
    return REVISION + _OWN_REVISIONS.get(type(method), 0)


def as_method(name: str, given: Any) -> Method:
    if not isinstance(given, Method):
        is_flax = isinstance(given, nn.Module) or is_nnx_module(given)
        given = FlaxMethod(given) if is_flax else FunctionMethod(given)
    check_method(name, given)
    return given


def with_settings(method: Method, settings: Mapping[str, Any], classes: int) -> Method:
    """With those of the settings that it has."""
    own = {name: value for name, value in settings.items() if name in method.settings()}
    return method.with_settings(classes=classes, **own)


class _Methods(Registry[Method]):
    def may_share_a_name(self, first: Method, second: Method) -> bool:
        """If their settings, which become columns, are all that tells them apart."""
        return with_settings(second, first.settings(), first.classes) == first


METHODS = _Methods(
    "model",
    {
        "gcn": GCNMethod(),
        "sage": GraphSAGEMethod(),
        "gat": GATMethod(),
        "gin": graphs.GINMethod(),
        "lightgcn": links.LightGCNMethod(),
        "mlp": MLPMethod(),
        "gap_inf": GAP(),
        "gap_edp": EdgePrivateGAP(),
        "gap_ndp": NodePrivateGAP(),
        "sage_inf": SAGE(),
        "sage_edp": EdgePrivateSAGE(),
        "sage_ndp": NodePrivateSAGE(),
        "mlp_dp": NodePrivateMLP(),
        "progap_inf": ProGAP(),
        "progap_edp": EdgePrivateProGAP(),
        "progap_ndp": NodePrivateProGAP(),
        "votes_inf": Votes(),
        "votes_edp": EdgePrivateVotes(),
        "votes_ndp": NodePrivateVotes(),
    },
    as_method,
)
