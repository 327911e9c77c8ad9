"""Runs the forward and backward passes as a CUDA graph.

Launching their kernels one by one takes longer than running them. The optimizers stay outside the
graph, so their rates and states may change between steps.
"""

import os
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from models.inputs import Batch

# Takes a batch, its labels and any weights. It fills in the gradients, and returns the loss.
Backward = Callable[[Batch, Tensor, Tensor | None], Tensor]


def as_cuda_graph(model: nn.Module, backward: Backward, batch_size: int) -> Backward:
    is_off = os.environ.get("DCAP_STUDY_CUDA_GRAPHS") == "0"
    return backward if is_off else _GraphedBackward(model, backward, batch_size)


class _GraphedBackward:
    """A graph has a fixed shape, so the shorter last batch of an epoch runs without it."""

    def __init__(self, model: nn.Module, backward: Backward, batch_size: int) -> None:
        self._model, self._backward, self._batch_size = model, backward, batch_size
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []

    def __call__(self, batch: Batch, labels: Tensor, weights: Tensor | None) -> Tensor:
        if len(labels) != self._batch_size:
            return self._backward(batch, labels, weights)
        inputs = [batch.ids, batch.values, labels, *([] if weights is None else [weights])]
        if not self._inputs:
            self._inputs = [each.clone() for each in inputs]
            return self._warm_up(batch, labels, weights)
        self._graph = self._graph or self._capture()
        for held, new in zip(self._inputs, inputs, strict=True):
            held.copy_(new)
        self._graph.replay()
        for weight, gradient in self._gradients:
            weight.grad = gradient
        return self._loss

    def _warm_up(self, batch: Batch, labels: Tensor, weights: Tensor | None) -> Tensor:
        """Warms up on a real step: an extra one would change batch norm and the random state."""
        stream = _capture_stream(labels.device)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            loss = self._backward(batch, labels, weights)
        torch.cuda.current_stream().wait_stream(stream)
        return loss

    def _capture(self) -> torch.cuda.CUDAGraph:
        ids, values, labels, *weights = self._inputs
        graph, stream = torch.cuda.CUDAGraph(), _capture_stream(labels.device)
        # By itself, a capture that fails would leave its stream current for all later trials.
        with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream):
            self._loss = self._backward(Batch(ids, values), labels, next(iter(weights), None))
        self._gradients = [(weight, weight.grad) for weight in self._model.parameters()]
        return graph


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """All trials share one stream, since cuBLAS keeps a workspace for every stream."""
    return torch.cuda.Stream(device)
