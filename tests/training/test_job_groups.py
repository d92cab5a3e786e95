"""Groups of jobs."""

import jax.numpy as jnp
import numpy as np

from jgnnmi.training.jobs import Job, stream_groups


def test_groups_of_jobs_come_back_by_their_tags_with_empty_and_host_ones():
    def jobs(count):
        return [
            Job(at, jnp.negative, np.float32(at), (), 2, traced=count != 2) for at in range(count)
        ]

    found = list(stream_groups((f"group {count}", jobs(count)) for count in (0, 3, 0, 2, 1, 0)))
    assert found == [(f"group {n}", {at: -at for at in range(n)}) for n in (0, 3, 0, 2, 1, 0)]
