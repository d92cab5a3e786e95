"""A user's own mechanism is accounted as it declares itself, or else refused."""

import math

import dp_accounting
import numpy as np
import pytest

from jgnnmi import InputError
from jgnnmi.methods.registry import METHODS, with_settings
from jgnnmi.privacy import (
    Budget,
    Mechanism,
    NeighbourhoodSgd,
    NoisySum,
    PoissonSgd,
    Sizes,
    compute_epsilon,
    not_covered,
)
from jgnnmi.results.models import SavedModel, load_model, save_model

SIZES = Sizes(nodes=1000, train_nodes=750, directed_edges=8000)
STEPS = {"count": 30, "population": 750, "batch_size": 25, "clip_norm": 1.0}


def scaled_sum(kind_name, factor):
    class ScaledSum(NoisySum, kw_only=True):
        kind = kind_name
        sensitivity = property(lambda self: factor * math.sqrt(self.rows_changed))

    return ScaledSum


def test_balanced_weights_do_not_take_the_place_of_a_users_sum():
    own = scaled_sum("tripled_sum", 3)(count=1)
    cut, usual = (Budget().spend("node", SIZES, 4, sums=m) for m in (own, NoisySum(count=1)))
    assert cut.mechanisms["sums"].noise_std == pytest.approx(3 * usual.mechanisms["sums"].noise_std)
    assert "own mechanism tripled_sum" in not_covered(cut)[0]
    with pytest.raises(InputError, match="defines no balanced"):
        Budget().spend("node", SIZES, 4, degree_rule="balanced", sums=own)


def test_noisy_edges_that_would_never_be_drawn_are_refused():
    class Roleless(Mechanism, kw_only=True):
        kind = "roleless"
        epsilon: float = math.inf

        def why_unfit(self, unit, degree_bound):
            return None

        def perturb(self, rng, adjacency, unit):
            return 0 * adjacency

    with pytest.raises(InputError, match="role"):
        Budget().spend("undirected_edge", SIZES, edges=Roleless(count=1))


def test_neighbourhood_sgd_is_accounted_by_its_declared_sensitivity():
    class Doubled(NeighbourhoodSgd, kw_only=True):
        kind = "doubled_neighbourhoods"
        sensitivity = property(lambda self: 4 * (self.degree_bound + 1) * self.clip_norm)

    own = Doubled(**STEPS, degree_bound=4, noise_std=20.0)
    usual = NeighbourhoodSgd(**STEPS, degree_bound=4, noise_std=10.0)
    assert compute_epsilon([own], 1e-5) == pytest.approx(compute_epsilon([usual], 1e-5))


def sampled_event(self):
    step = dp_accounting.PoissonSampledDpEvent(0.5, dp_accounting.GaussianDpEvent(self.multiplier))
    return dp_accounting.SelfComposedDpEvent(step, self.count)


class EventAlone(PoissonSgd, kw_only=True):
    kind = "event_alone"
    event = sampled_event


class RdpAlone(PoissonSgd, kw_only=True):
    kind = "rdp_alone"

    def rdp(self, orders):
        return 4 * super().rdp(orders)


class Unsampled(NoisySum, kw_only=True):
    kind = "unsampled_event"

    def event(self):
        return dp_accounting.SelfComposedDpEvent(super().event(), 4)


class Sampled(NoisySum, kw_only=True):
    kind = "sampled_event"
    samples = True
    event = sampled_event


@pytest.mark.parametrize(
    ("mechanism", "message"),
    [
        (EventAlone(**STEPS, noise_std=2.0), "both event and rdp"),
        (RdpAlone(**STEPS, noise_std=2.0), "both event and rdp"),
        (Unsampled(count=1, rows_changed=1, noise_std=2.0), "does not sample"),
    ],
)
def test_a_curve_that_the_accountant_would_pass_over_is_refused(mechanism, message):
    with pytest.raises(InputError, match=message):
        compute_epsilon([mechanism], 1e-5)


def test_a_sum_that_samples_gets_credit_for_it():
    sums = (kind(count=1, rows_changed=1, noise_std=2.0) for kind in (Sampled, NoisySum))
    own, usual = (compute_epsilon([each], 1e-5) for each in sums)
    assert own < usual


def test_a_saved_model_refuses_a_mechanism_whose_class_has_changed(tmp_path):
    guarantee = Budget().spend("undirected_edge", SIZES, sums=scaled_sum("edited", 3)(count=1))
    method, weights = with_settings(METHODS["gap_edp"], {}, 2), {"w": np.zeros(1)}
    model = SavedModel(name="own", method=method, weights=weights, guarantee=guarantee, features=1)
    save_model(tmp_path, model)
    assert load_model(tmp_path).guarantee == guarantee
    scaled_sum("edited", 1)
    with pytest.raises(InputError, match="has changed since"):
        load_model(tmp_path)
