"""The learner: gradient steps on batches from any source. It knows no env and no replay.

An update only queues work on the device. Its metrics are read back later, by `UpdateMetrics`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from dqn_cli.core.errors import NotFinite, UserError
from dqn_cli.core.records import State
from dqn_cli.core.schedules import Clock, linear
from dqn_cli.data.batch import BaseBatch, Batch, BatchSource, RecordableSource
from dqn_cli.device.backend import Backend, Field
from dqn_cli.learners.following import AveragedPolicy, TargetNetwork
from dqn_cli.learners.metrics import UpdateMetrics
from dqn_cli.learning.algorithm import Algorithm, Loss, Objective
from dqn_cli.learning.optimizer import Optimizer

# Limits on the transitions, and the inputs, that are sampled at once. More would not stay in the processor's cache.
MOST_SAMPLED = 1024
MOST_INPUTS_SAMPLED = 1_000_000
MOST_PER_GRAPH = 64  # updates; a longer graph would only take longer to capture

Due = tuple[int, ...]  # which of the objectives an update minimises


def make_optimizers(algorithm: Algorithm) -> list[tuple[Objective, Optimizer]]:
    objectives = algorithm.objectives()
    return [(each, Optimizer(each.parameters, algorithm.settings, len(objectives) == 1)) for each in objectives]


class Learner:
    def __init__(
        self,
        algorithm: Algorithm,
        optimizers: Sequence[tuple[Objective, Optimizer]],
        backend: Backend,
        clock: Clock,
        batch_size: int,
        target: TargetNetwork | None = None,
        metrics: UpdateMetrics | None = None,
        targets_ahead: bool = False,
        weighted: bool = False,
    ) -> None:
        """The learning rate follows `clock`.

        `targets_ahead` lets it compute several updates' targets in one pass, where the algorithm says that it can.
        With `weighted`, a batch's weights count even if its source has no priorities.
        """
        self.algorithm, self.network, self.backend, self.target = algorithm, algorithm.network, backend, target
        self.average = AveragedPolicy(algorithm) if algorithm.averaged_share() else None
        self.objectives = [objective for objective, _ in optimizers]
        self.optimizers = [optimizer for _, optimizer in optimizers]
        self.metrics = metrics or UpdateMetrics(backend.compute.device)
        self.updates, self._weighted = 0, weighted
        self._clock, self._batch_size, self._targets_ahead = clock, batch_size, targets_ahead
        self._most_per_sample = max(
            1, min(MOST_SAMPLED, MOST_INPUTS_SAMPLED // algorithm.spec.input_size) // batch_size
        )
        self._functions: dict[tuple[object, ...], Callable[..., Tensor]] = {}  # one for each kind of update
        self._sampling_functions: dict[tuple[Due, ...], Callable[..., Tensor]] = {}  # they sample their own batches
        self._recorded_source: tuple[BatchSource, int] | None = None  # which those read, and its version
        self._metric_names: dict[Due, list[str]] = {}

    @property
    def lr(self) -> float:
        settings = self.algorithm.settings
        return settings.lr * linear(1, settings.lr_end_scale, settings.lr_steps or 1, self._clock.steps)

    def update(self, source: BatchSource, count: int) -> None:
        """Make `count` updates, each on a new batch."""
        if not count:
            return
        self._follow_schedules()
        if self.backend.records_sampling and isinstance(source, RecordableSource):
            for done in range(0, count, MOST_PER_GRAPH):
                self._sample_and_update(source, min(MOST_PER_GRAPH, count - done))
        else:
            most = self._updates_per_sample(source) if count > 1 else 1
            for done in range(0, count, most):
                if (together := min(most, count - done)) == 1:
                    self._update_once(source)
                else:
                    self._update_from_one_sample(source, together)
        if self.average:
            self.average.follow(count, self.updates)

    def sync_target(self, count: int = 1) -> None:
        """Move the target network as `count` syncs would."""
        if count and self.target:
            self.target.sync(count)

    def gradient_step(self, batch: BaseBatch, due: Due = (0,), prioritized: bool = False) -> Tensor:
        """Minimise each objective that is due. Returns the metrics, followed by the errors [B] if `prioritized`."""
        metrics: dict[str, Tensor] = {}
        errors = None
        batch = self.algorithm.from_sequences(batch) if "begins" in batch.extras else batch
        for index in due:
            objective, first = self.objectives[index], index == 0
            loss = objective.loss(batch)
            if not isinstance(loss, Loss):
                raise UserError(
                    f"Your agent's loss returned a {type(loss).__name__}. It must return a dqn_cli.Loss, such as "
                    'super().loss(batch).plus("name", term).'
                )
            per_sample = loss.per_sample
            if first and (prioritized or self._weighted):
                assert isinstance(batch, Batch)
                per_sample = per_sample * batch.weight
            total = per_sample.mean()
            errors = loss.error if first and prioritized else errors
            norm = self.optimizers[index].minimize(total, first)
            metrics["loss" if first else f"{objective.name}_loss"] = total.detach()
            if first and loss.value is not None:
                metrics["q_mean"] = loss.value.detach().mean()
            metrics |= {"grad_norm": norm, **loss.metrics} if first else loss.metrics
        self._metric_names[due] = list(metrics)
        packed = torch.stack(list(metrics.values()))
        return packed if errors is None else torch.cat([packed, errors])

    def check_finite(self) -> None:
        """Raise `NotFinite` if an update has gone wrong, so that its weights are never saved."""
        self.metrics.read()
        for name, weight in self.network.named_parameters():
            if not weight.isfinite().all():
                raise NotFinite(f"the network's weights ({name}) hold NaN or infinity")

    def shared_tensors(self) -> list[Tensor]:
        """All that an update changes, moved into memory that other processes can `adopt`."""
        return [tensor.detach().share_memory_() for tensor in self._learned_tensors()]

    def adopt(self, shared: list[Tensor]) -> None:
        """From now on, act by those weights and update them in place. Gradients stay private."""
        for own, common in zip(self._learned_tensors(), shared, strict=True):
            own.data = common

    def state_dict(self) -> State:
        """Without the weights that the policy file holds."""
        return {
            "updates": self.updates,
            "backend": self.backend.state_dict(),
            "metrics": self.metrics.state_dict(),
            **{key: network.state_dict() for key, network in self._networks_besides_the_policy().items()},
            **{key: optimizer.state_dict() for key, optimizer in self._named_optimizers().items()},
        }

    def load_state_dict(self, state: State) -> None:
        self.updates = state["updates"]
        self.backend.load_state_dict(state["backend"])
        self.metrics.load_state_dict(state["metrics"])
        for key, network in self._networks_besides_the_policy().items():
            network.load_state_dict(state[key])
        for key, optimizer in self._named_optimizers().items():
            optimizer.load_state_dict(state[key])

    def _follow_schedules(self) -> None:
        self.algorithm.follow_schedules(self._clock.steps)
        lr = self.lr
        for objective, optimizer in zip(self.objectives, self.optimizers, strict=True):
            optimizer.lr.fill_(lr * objective.lr_scale)

    def _updates_per_sample(self, source: BatchSource) -> int:
        """Several where that saves time: a compiled update is as quick as sampling, and targets share one pass."""
        if not source.independent_rows or source.prioritized or self.backend.compute.device.type != "cpu":
            return 1
        return self._most_per_sample if self.backend.is_compiled or self.algorithm.can_prepare_targets() else 1

    def _update_once(self, source: BatchSource) -> None:
        batch = source.sample(self._batch_size)
        errors = self._run(batch, batch.all_tensors(), source.prioritized)
        if source.prioritized:
            assert batch.index is not None
            source.update_priorities(batch.index, errors)

    def _update_from_one_sample(self, source: BatchSource, count: int) -> None:
        size = self._batch_size
        batch = source.sample(count * size)
        if not self.backend.is_compiled:
            batch = self._with_targets(batch)
        # A compiled update takes arrays, which are also several times quicker to slice.
        pieces = [
            tensor.numpy().reshape(count, size, *tensor.shape[1:]) if self.backend.is_compiled else tensor.chunk(count)
            for tensor in batch.all_tensors()
        ]
        for tensors in zip(*pieces, strict=True):
            self._run(batch, tensors, prioritized=False)

    def _run(self, like: BaseBatch, tensors: tuple[Field, ...], prioritized: bool) -> Tensor:
        """One update on the backend, from the tensors of a batch `like` that one. Returns any errors."""
        number = self.updates + 1
        due = self._due(number)
        kind = type(like), tuple(like.extras), due, prioritized
        if kind not in self._functions:
            self._functions[kind] = self.backend.wrap(partial(self._step_on_tensors, *kind))
        result = self._functions[kind](*tensors)
        self.updates, names = number, self._metric_names[due]  # not before: a user's loss may raise
        self.metrics.add(names, result)
        return result[len(names) :] if prioritized else result

    def _sample_and_update(self, source: RecordableSource, count: int) -> None:
        """`count` updates in one call of the backend, which also makes their batches and sets their priorities."""
        drawn = source.draw(self._batch_size, count)
        if self._recorded_source != (source, source.version):
            self._recorded_source, self._sampling_functions = (source, source.version), {}
        dues = tuple(self._due(self.updates + 1 + each) for each in range(count))
        if dues not in self._sampling_functions:
            self._sampling_functions[dues] = self.backend.wrap(partial(self._steps_on_draws, source, dues))
        results = self._sampling_functions[dues](*drawn)
        self.updates += count
        names = [self._metric_names[due] for due in dues]
        for own, result in zip(names, results.split([len(each) for each in names]), strict=True):
            self.metrics.add(own, result)

    def _steps_on_draws(self, source: RecordableSource, dues: tuple[Due, ...], drawn: Tensor, shared: Tensor) -> Tensor:
        """Returns the metrics of one update after another."""
        metrics = []
        for due, batch in zip(dues, self._batches_from(source, drawn, shared), strict=True):
            result = self.gradient_step(batch._replace(index=None), due, source.prioritized)
            named = len(self._metric_names[due])
            metrics.append(result[:named])
            if source.prioritized:
                assert batch.index is not None
                source.update_priorities(batch.index, result[named:])
        return torch.cat(metrics)

    def _batches_from(self, source: RecordableSource, drawn: Tensor, shared: Tensor) -> Iterator[BaseBatch]:
        """Several at once where they are independent: a GPU's time goes on the number of kernels, not on their size."""
        most = max(1, MOST_SAMPLED // self._batch_size) if source.independent_rows else 1
        for rows in drawn.split(most):
            batch = source.batch_from(rows.transpose(0, 1).flatten(1), shared)
            if len(rows) == 1:
                yield batch
                continue
            batch = self._with_targets(batch)
            for tensors in zip(*(each.chunk(len(rows)) for each in batch.all_tensors()), strict=True):
                yield type(batch).from_tensors(tuple(batch.extras), tensors)

    def _with_targets(self, batch: BaseBatch) -> BaseBatch:
        """Several updates' batch, with all their targets from one pass where that is allowed."""
        if not (self._targets_ahead and self.algorithm.can_prepare_targets()):
            return batch
        return batch._replace(extras={**batch.extras, "target": self.algorithm.prepare_targets(batch)})

    def _due(self, number: int) -> Due:
        return tuple([at for at, each in enumerate(self.objectives) if not at or number % each.every == 0])

    def _step_on_tensors(
        self, batch_class: type[BaseBatch], extras: tuple[str, ...], due: Due, prioritized: bool, *tensors: Tensor
    ) -> Tensor:
        """`gradient_step` as a function of tensors alone, which a backend can record."""
        return self.gradient_step(batch_class.from_tensors(extras, tensors), due, prioritized)

    def _networks_besides_the_policy(self) -> dict[str, nn.Module]:
        """By their keys in a checkpoint. "target" holds the online network where that one is not the policy."""
        others = [each for each in self.algorithm.main_networks() if each is not self.algorithm.saved_network]
        return dict(zip(("target", "beside_target"), others, strict=False))

    def _named_optimizers(self) -> dict[str, Optimizer]:
        names = ["optimizer", *(f"{objective.name}_optimizer" for objective in self.objectives[1:])]
        return dict(zip(names, self.optimizers, strict=True))

    def _learned_tensors(self) -> list[Tensor]:
        averages = [tensor for each in self.optimizers for tensors in each.state_dict().values() for tensor in tensors]
        modules = [self.network, *(each for each in self.algorithm.extras() if isinstance(each, nn.Module))]
        trained = [parameter for objective in self.objectives for parameter in objective.parameters]
        held = [tensor for module in modules for tensor in (*module.parameters(), *module.buffers())]
        return list(dict.fromkeys([*held, *trained, *averages]))
