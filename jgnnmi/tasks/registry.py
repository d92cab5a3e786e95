"""The tasks by name, and which one some data is for."""

from typing import Any

from jgnnmi.data.graph import Graph
from jgnnmi.data.libraries import from_pyg, is_pyg_data
from jgnnmi.errors import InputError
from jgnnmi.tasks.graph_classification import GraphClassification
from jgnnmi.tasks.link_prediction import LinkPrediction
from jgnnmi.tasks.node_classification import NodeClassification
from jgnnmi.tasks.node_regression import NodeRegression
from jgnnmi.tasks.protocol import Task

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (NodeClassification, NodeRegression, LinkPrediction, GraphClassification)
}


def as_task(given: Any, name: str | None) -> Task:
    task = unchecked_task(given, name)
    task.check()
    return task


def unchecked_task(given: Any, name: str | None) -> Task:
    """The named task on some data, or else that data's own. A task stays as it is."""
    if isinstance(given, Task):
        if name not in (None, given.name):
            raise InputError(f"task is {name}, and you gave {given.title}; leave it out")
        return given
    graph = from_pyg(given, name) if is_pyg_data(given) else given
    own = graph._tasks[0] if isinstance(graph, Graph) else NodeClassification.name
    return TASKS[name or own](graph)


def task_facts(task: Task) -> dict[str, str]:
    """What stored files say of a task. Of node classification and users' tasks they say nothing."""
    if task.name in ("", NodeClassification.name):
        return {}
    return {"task": task.name, "example": task.example, "utility": task.utility_name}
