"""An audit as a plan for the driver: a study of one supplied target, under each defence."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgnnmi.adapters.user_functions import AFRESH, are_alike
from jgnnmi.attacks.protocol import OUTPUTS, QUERIES, WEIGHTS, Outputs, Shadow, limited
from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.attacks.shadow_statistics import shadow_members
from jgnnmi.attacks.stand_in import LARGE_GRAPH
from jgnnmi.defences.protocol import Defence, answers, changes_training, of_answers, undefended
from jgnnmi.defences.registry import DEFENCES, NONE
from jgnnmi.engine import attack_plan
from jgnnmi.engine.attack_rows import Keeping
from jgnnmi.engine.cells import Cell, for_task, plan_cells
from jgnnmi.engine.configs import FeatureScaling, Privacy
from jgnnmi.engine.draws import Draw, plan_attack_splits, sampling_like
from jgnnmi.engine.driver import Plan
from jgnnmi.engine.membership import Case, Membership
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.shadow_checks import check_saved
from jgnnmi.engine.shadows import GivenShadows, ShadowPool, ShadowSource
from jgnnmi.engine.stand_ins import StandInSource
from jgnnmi.engine.targets import Target, Trainer
from jgnnmi.engine.user_trainings import Store
from jgnnmi.errors import InputError
from jgnnmi.keys import as_key
from jgnnmi.methods.functions import Train
from jgnnmi.methods.protocol import Method
from jgnnmi.privacy.guarantee import DIRECTED_EDGE, Guarantee
from jgnnmi.registry import Choice, Named
from jgnnmi.results.variants import ACCESS, DEFENCE
from jgnnmi.seeds import draw_key, seeded_rng
from jgnnmi.splits.split import QueryGraph, Split
from jgnnmi.supplied.base import Supplied
from jgnnmi.supplied.config import AuditConfig
from jgnnmi.supplied.setting_probe import NOT_PROBED, fitting_setting

# They need many queries or trainings.
_ONLY_IF_ASKED = ("gbase", "gbase_informed", "guided", "label_only", "averaged")
_RETRAININGS = 4


class Audit:
    """Chooses the source of the shadows and the attacks, and refuses what cannot be done.

    Args:
        model: The audited one.
        config: `audit`'s.
        train: The user's training function, if any.
        given: The shadows that the user gave, if any.
        store: Where the shadows are saved, and where `train` runs.

    Attributes:
        needs: What each attack still lacks, or "" if the inputs allow it.
    """

    def __init__(
        self,
        model: Supplied,
        config: AuditConfig,
        train: Train | None,
        given: list[Shadow],
        store: Store,
    ) -> None:
        self._model, self._config, self._given = model, config, given
        self._store = store
        self._recipe, self._is_costly = _recipe(model, config, train, bool(given)), bool(train)
        self._trainer, self._seed = Trainer(model.task, config.chunk_size), (config.seed, "audit")
        # An attack must be able to ask the shadows whatever it asks the target.
        self._outputs = limited(model.outputs, OUTPUTS) if given else model.outputs
        if train and self._outputs.ask and model.reader.draws == 1:
            self._outputs = _unchanging(self._outputs, model.query)
        examples, members = model.scored.examples, model.groups.members
        self._sampling = sampling_like(examples, config, config.samplers, members)
        self._draw = self._as_draw(0, Split.induced(examples, members), "audit")
        self._stand_ins = functools.cache(self._new_stand_ins)

        built_in = undefended(model.saved.method)[1] if model.saved else model.withheld
        defences = [built_in, *(DEFENCES.resolve(each).instance for each in config.defences or ())]
        self._accesses = self._model_accesses(defences)
        attacker = self._attacker()
        others = set(attack_plan.SIZE_CONTROLS) - {attacker.suited(*attack_plan.SIZE_CONTROLS)}
        needs = attacker.needs(config.attacks or ())
        self.needs = {name: need for name, need in needs.items() if name not in others}
        slow = _ONLY_IF_ASKED if train or not self._recipe else (*_ONLY_IF_ASKED, "stand_in")
        usual = [name for name in ATTACKS if name not in (*slow, *others)]
        self._attacks = attack_plan.plan_attacks(
            config, usual, attacker, defences, [self._draw.exchangeability], model.notes
        )
        inductive = model.setting != "transductive"
        attack_plan.note_defences(defences, inductive, model.notes, self._attacks.trials)
        trials = self._attacks.trials
        self._trainer = self._store.trainer(self._trainer, trials, [model.edge_access])
        for defence in config.defences or [None]:  # refuses what cannot be trained
            self._shadow_source(defence, model.setting or "inductive", self._accesses[0])

    def _setting(self) -> str:
        """If the model's is not known, this trains a few models to find it out.

        They are stand-ins, unless the model's own training is quick, or may be run for checks.
        """
        model, config, access = self._model, self._config, self._accesses[0]
        imitates = any(trial.attack.needs_stand_ins for trial in self._attacks.trials)
        imitates &= model.task.graph.num_nodes <= LARGE_GRAPH  # there it would double the work
        is_free = self._recipe and (
            not self._is_costly or (config.check_training and not config.dry_run)
        )
        if model.setting or not (self._recipe or imitates):
            return model.setting or "inductive"
        facts = model.scored, self._draw.split, self._outputs
        if is_free:
            return fitting_setting(*facts, lambda each: self._pool(None, each, access), model.notes)
        if self._attacker().lacks(ATTACKS["stand_in"]):
            model.notes.doubt(NOT_PROBED)
            return "inductive"
        defended = limited(self._defended(self._outputs, None, "target"), access)
        recipe = self._stand_ins(None, "inductive", access).most_like(defended, model.edge_access)

        def pool_in(setting: str) -> ShadowPool:
            return self._stand_ins(None, setting, access).pool(recipe, model.edge_access)

        # Without shadows the setting matters only to the stand-ins, which are a guess anyway.
        if not self._recipe:
            return fitting_setting(*facts, pool_in, Notes())
        found = fitting_setting(*facts, pool_in, model.notes)
        (model.notes.doubt if config.limits() else model.notes.understate)(
            f"only stand-ins say that the model was trained in the {found} setting, and shadows of "
            "the wrong one find less; give setting, or check_training"
        )
        return found

    def plan(self) -> Plan:
        model, config, setting = self._model, self._config, self._setting()
        cells, cases = [], dict[Target, Case]()
        for defence, access in itertools.product(config.defences or [None], self._accesses):
            cells.append(self._shown_cell(defence, setting, access))
            cases |= self._cases(cells[-1], defence, setting, access)
        halves = self._attacks.strongest
        measurement = Membership(
            known=model.scored,  # an audit has no canaries, which are known and not scored
            scored=model.scored,
            cases=cases,
            attacks=self._attacks,
            edge_access=(model.edge_access,),
            scaling=config,
            keeping=Keeping(config.save_scores, halves=halves, errors=True, figures=model.figures),
            notes=model.notes,
            least_reach=1 + (config.layers or 2),
        )
        return Plan(self._trainer, cells, list(cases), measurement, model.notes, config.limits())

    def _model_accesses(self, defences: list[Defence]) -> tuple[str, ...]:
        """By default all that is given; but a defence of the answers presumes unseen weights."""
        guarded = any(of_answers(defence).parts for defence in defences)
        given = WEIGHTS if self._outputs.internals else QUERIES if self._outputs.ask else OUTPUTS
        accesses = attack_plan.model_accesses(
            self._config, QUERIES if guarded and given == WEIGHTS else given
        )
        most = attack_plan.most_of([*accesses, given])
        if self._config.model_access and most != given:
            raise InputError(
                f"model_access={most} needs more than these inputs give, which is {given}: a "
                "function can be queried, a torch module or a saved model has weights, and saved "
                "shadows allow only outputs"
            )
        self._given_access = given
        return accesses if most == given else (given,)

    def _attacker(self) -> attack_plan.Attacker:
        config, model, shadows, independent = self._config, self._model, len(self._given), True
        if self._recipe:
            usual = [ATTACKS["learned"], *attack_plan.attacks_among(config.attacks or ())]
            shadows = config.shadows or attack_plan.usual_shadows(usual)
        elif config.shadows and not config.read_shadows:
            raise InputError("shadows is how many to train, so it needs models, as in --models=gcn")
        if self._given:
            members, by_node = model.groups.members, self._sampling.sampler.ignores_edges
            independent = not _counts_reveal(self._given, members)
            check_saved(self._given, model.scored, members, model.outputs.logits, by_node)
        access = self._given_access, attack_plan.most_of(self._accesses)
        return attack_plan.Attacker(
            model.scored, shadows, bool(self._recipe), *access, independent, self._is_costly
        )

    def _as_draw(self, index: int, split: Split, *seed: Any) -> Draw:
        rng, title = seeded_rng(self._config.seed, *seed), "a retraining" if index else "the audit"
        parts = plan_attack_splits(rng, self._sampling.graph, split, self._config, title, True)
        return Draw(self._sampling, index, split, parts)

    def _shown_cell(self, defence: Choice | None, setting: str, access: str) -> Cell:
        """What the tables say of the model. Its method is not known, and so has no settings."""
        saved, sizes = self._model.saved, self._trainer.sizes([self._draw.split], setting)
        name, guarantee = (saved.name, saved.guarantee) if saved else ("audited", None)
        varied = {DEFENCE: DEFENCES.resolve(defence).name} if defence else {}
        varied |= {ACCESS: access} if self._config.model_access else {}
        return Cell(name, Method(), varied, False, sizes, None, guarantee)

    def _cases(
        self, cell: Cell, defence: Choice | None, setting: str, access: str
    ) -> dict[Target, Case]:
        """The audited model; and retrainings of its recipe, which show how the figures vary."""
        sampling, shadows = self._sampling, self._shadow_source(defence, setting, access)
        sources = shadows, self._stand_ins(defence, setting, access), access
        usual = 0 if self._is_costly else _RETRAININGS
        retrainings = usual if self._config.retrainings is None else self._config.retrainings
        names = {"setting": setting, "train_fraction": sampling.fraction, "sampler": sampling.name}
        names |= {**cell.names, "split": 0, "seed": 0}
        audited = self._audited_target(cell, defence, setting, names)
        cases = {audited: Case(self._draw, *sources, self._seed, cell.guarantee)}
        if isinstance(shadows, ShadowPool):
            splits = {
                shadows.identity("retrained", index): sampling.draw("retrained", index)
                for index in range(retrainings)
            }
            for number, target in enumerate(shadows.targets(splits), 1):  # 0 is the audited model
                draw = self._as_draw(number, target.split, "retrained", number)
                target = dataclasses.replace(target, names=names | {"split": number})
                cases[target] = Case(draw, *sources, self._seed, None, is_retraining=True)
        return cases

    def _audited_target(
        self, cell: Cell, defence: Choice | None, setting: str, names: dict[str, Any]
    ) -> Target:
        if not (defence and changes_training(DEFENCES.resolve(defence).instance)):
            outputs = self._defended(self._outputs, defence, "target")
            return Target(cell, self._draw.split, setting, self._seed, names, supplied=outputs)
        self._model.notes.tell(
            "under a defence that changes the training, the model attacked is not yours, but one "
            "trained on its members as the shadows are"
        )
        pool = self._pool(defence, setting, WEIGHTS)
        return pool.targets({pool.identity("defended", 0): self._draw.split}, **names)[0]

    def _shadow_source(self, defence: Choice | None, setting: str, access: str) -> ShadowSource:
        if self._recipe:
            return self._pool(defence, setting, access)
        if defence and changes_training(DEFENCES.resolve(defence).instance):
            raise InputError(
                f"{defence} changes the training, so it needs models or a train function"
            )
        given = [
            Shadow(self._defended(outputs, defence, place), members)
            for place, (outputs, members) in enumerate(self._given)
        ]
        return GivenShadows(given, (self._model.edge_access,))

    def _new_stand_ins(self, defence: Choice | None, setting: str, access: str) -> StandInSource:
        saved, whole = self._model.saved, self._with_withheld(defence)
        whole = undefended(saved.method)[1] + whole if saved else whole
        facts = of_answers(whole), access, self._config, self._model.groups.validation
        return StandInSource(self._trainer, self._sampling, setting, *facts)

    def _pool(self, defence: Choice | None, setting: str, access: str) -> ShadowPool:
        model, config, recipe = self._model, self._config, [self._recipe or ""]
        # A train function or a saved model is its own recipe, and the settings are for `models`.
        budget, notes = (config, model.notes) if config.models else (Privacy(), Notes())
        if model.saved:
            budget = _budget_of(model.saved.guarantee)
        scaling = config if config.models or model.saved else FeatureScaling()
        validation, whole = model.groups.validation, self._with_withheld(defence)
        defences = [DEFENCES.parse_one("defences", whole)] if whole.parts else None
        sizes = self._trainer.sizes([self._draw.split], setting, validation)
        cells = plan_cells(recipe, budget, model.task, sizes, notes, defences=defences)
        (cell,) = for_task(cells, model.task, scaling, notes)
        return ShadowPool(
            trainer=self._trainer,
            cell=cell,
            sampling=self._sampling,
            setting=setting,
            edge_access=(model.edge_access,),
            parent=self._store.parent,
            validation=validation,
            model_access=access,
            check_training=config.check_training,
            audited_members=model.groups.members,
        )

    def _with_withheld(self, defence: Choice | None) -> Defence:
        return self._model.withheld + DEFENCES.resolve(defence or NONE).instance

    def _defended(self, model: Outputs, defence: Choice | None, name: str | int) -> Outputs:
        """A model from elsewhere, behind a defence of its outputs."""
        if not (whole := self._with_withheld(defence)).parts:
            return model

        def answer(graph: QueryGraph, logits: np.ndarray) -> np.ndarray:
            key = as_key(draw_key(seeded_rng(self._config.seed, "answer", name, graph.digest)))
            return np.asarray(answers(whole, logits, key))

        own = model.ask
        ask = own and (lambda graphs: map(answer, graphs, own(graphs)))
        return Outputs(model.graph, answer(model.graph, model.logits), ask, model.internals)


def _unchanging(model: Outputs, query: QueryGraph) -> Outputs:
    """A model that shares its state with `train` would later answer as the last shadow does."""
    own: Any = model.ask

    def ask(graphs: Sequence[QueryGraph]) -> Any:
        if not are_alike(model.logits, *own([query])):
            raise InputError(f"training a shadow changed the audited model; {AFRESH}")
        return own(graphs)

    return dataclasses.replace(model, ask=ask)


def _recipe(
    model: Supplied, config: AuditConfig, train: Train | None, are_given: bool
) -> Choice | None:
    """The method that trains the shadows, if there is one."""
    if (config.models is not None) + (train is not None) + are_given > 1:
        raise InputError(f"shadows come from only one of {attack_plan.SHADOW_SOURCES}")
    if train:
        return Named("shadow", model.shadow_method(train), repeatable=False)
    if model.saved and not are_given:
        return Named(model.saved.name, model.saved.method, repeatable=False)
    return config.models


def _budget_of(guarantee: Guarantee | None) -> Privacy:
    if guarantee is None:
        return Privacy()
    unit = "directed" if guarantee.unit == DIRECTED_EDGE else "undirected"
    delta = guarantee.delta or None
    return Privacy(
        epsilons=(guarantee.budget,), delta=delta, edge_unit=unit, accountant=guarantee.accountant
    )


def _counts_reveal(shadows: list[Shadow], members: np.ndarray) -> bool:
    """Whether the target was drawn in one design with the shadows, each node IN equally often."""
    masks = shadow_members(shadows)
    if len(same := np.flatnonzero((masks == members).all(axis=1))):
        raise InputError(f"shadow {same[0]} has the model's own members; leave it out")
    return bool(np.ptp(masks.sum(axis=0) + members) == 0)
