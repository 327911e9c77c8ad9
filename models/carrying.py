"""Gives a model for a changed vocabulary the weights of the model for the earlier one."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from models.embedding import FieldEmbedding
from models.inputs import Field, histories
from models.layers.crosses import CountedCross
from models.trees.boosted import BoostedTrees

# For each field whose ids have changed: each id's earlier one, or 0 if it is new.
Sources = Mapping[str, Tensor]


def can_be_carried(model: nn.Module, larger: nn.Module) -> bool:
    """`larger` is the same model for more ids. A user's own may have tables of its own making."""
    if isinstance(model, BoostedTrees):
        return True
    ours = tuple(f"{name}." for name in _tables(model))
    shapes = {name: each.shape for name, each in larger.state_dict().items()}
    own = ((name, each) for name, each in model.state_dict().items() if not name.startswith(ours))
    return all(each.shape == shapes.get(name) for name, each in own)


@torch.no_grad()
def carry(old: nn.Module, new: nn.Module, sources: Sources) -> None:
    """A new id starts as the unknown one, so the model's scores stay as they were."""
    if isinstance(old, BoostedTrees) and isinstance(new, BoostedTrees):
        new.go_on_from(old, sources)
        return
    tables = _tables(old)
    ours = tuple(f"{name}." for name in tables)
    others = {name: each for name, each in old.state_dict().items() if not name.startswith(ours)}
    new.load_state_dict(others, strict=False)
    for name, table in tables.items():
        own = new.get_submodule(name)
        if isinstance(own, CountedCross) and isinstance(table, CountedCross):
            own.go_on_from(table, sources)
        elif isinstance(own, FieldEmbedding) and isinstance(table, FieldEmbedding):
            own.table.weight.copy_(table.table.weight[_rows(table, sources)])


@torch.no_grad()
def hold_back(start: nn.Module, trained: nn.Module, sources: Sources, share: float) -> None:
    """Leaves a network only this share of the way from `start`. New ids keep all that they learnt,
    since they had nothing to forget."""
    before = start.state_dict()
    shares = dict.fromkeys(before, torch.tensor(share))
    for name, table in _tables(trained).items():
        if isinstance(table, FieldEmbedding):
            is_new = torch.cat([_is_new(field, sources) for field in _with_own_rows(table)])
            shares[f"{name}.table.weight"] = torch.where(is_new, 1.0, share)[:, None]
    after = trained.state_dict()
    moved = (name for name, each in after.items() if each.is_floating_point())
    trained.load_state_dict(after | {n: before[n].lerp(after[n], shares[n]) for n in moved})


def _is_new(field: Field, sources: Sources) -> Tensor:
    ids = torch.arange(field.size)
    return (sources.get(field.name, ids) == 0) & (ids > 0)


def _tables(model: nn.Module) -> dict[str, nn.Module]:
    modules = model.named_modules(remove_duplicate=False)
    return {n: each for n, each in modules if isinstance(each, FieldEmbedding | CountedCross)}


def _with_own_rows(embedding: FieldEmbedding) -> list[Field]:
    fields = embedding.fields
    shares_items = len(embedding.table.weight) < sum(field.size for field in fields)
    shared = histories(fields) if shares_items else {}
    return [field for index, field in enumerate(fields) if index not in shared]


def _rows(old: FieldEmbedding, sources: Sources) -> Tensor:
    rows, start = [], 0
    for field in _with_own_rows(old):
        rows.append(start + sources.get(field.name, torch.arange(field.size)))
        start += field.size
    return torch.cat(rows)
