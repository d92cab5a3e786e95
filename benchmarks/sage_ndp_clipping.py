"""What sound clipping costs sage_ndp: the same training, clipped by subgraph row instead.

The GAP authors' code clips each row of a batch's subgraph apart. One node's loss can then move the
sum by a clip for each of its neighbours, which the accounting does not allow for. This variant is
for that measurement alone, and has no guarantee.
"""

import dataclasses
from typing import Any
from unittest import mock

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import unflatten_dict

import jgnnmi
from jgnnmi.methods.protocol import Fitted, Training
from jgnnmi.methods.sage import NodePrivateSAGE, WholeGraph
from jgnnmi.nn.layers import Linear
from jgnnmi.training import gradient_clip, private_sgd


@dataclasses.dataclass(frozen=True, kw_only=True)
class RowClippedSage(NodePrivateSAGE):
    def fit(self, run: Training) -> Fitted:
        def row_clipped_sum(
            _: Any, network: Any, params: Any, __: Any, batch: Any, sgd: Any, *___: Any
        ) -> Any:
            in_batch = jnp.zeros(len(run.train.labels), bool).at[run.train.nodes].set(batch)
            wanted = jax.nn.one_hot(run.train.labels, self.classes) * in_batch[:, None]

            def loss(offsets: dict[Any, Any]) -> tuple[Any, dict[Any, Any]]:
                seen = {}

                def tap(call: Any, arguments: Any, options: Any, context: Any) -> Any:
                    output = call(*arguments, **options)
                    if isinstance(context.module, Linear) and context.method_name == "__call__":
                        seen[context.module.path] = arguments[0], output
                        output += offsets.get(context.module.path, 0)
                    return output

                with nn.intercept_methods(tap):
                    logits = network.apply(params, WholeGraph(run.graph))
                return -jnp.sum(wanted * jax.nn.log_softmax(logits)), seen

            zeros = {
                path: jnp.zeros_like(y) for path, (_, y) in jax.eval_shape(loss, {})[1].items()
            }
            errors, seen = jax.grad(loss, has_aux=True)(zeros)
            rows = {path: (seen[path][0][:, None], errors[path][:, None]) for path in errors}
            sums = gradient_clip._clip_and_sum(rows, jnp.ones_like(in_batch), sgd.clip_norm)
            return {"params": unflatten_dict(sums)}

        with mock.patch.object(private_sgd, "clipped_sum", row_clipped_sum):
            return super().fit(run)


if __name__ == "__main__":
    models = {"sage_ndp": "sage_ndp", "sage_ndp_by_row": RowClippedSage()}
    config = jgnnmi.TrainConfig(models=models, accountant="rdp_improved")
    summary = jgnnmi.train(jgnnmi.load("facebook100/Berkeley13"), config).summary
    print(summary.set_index("model").filter(like="test_acc").to_string())
