"""Runs a reference with other choices of what torch leaves open: ties, order, signs and garbage."""

import math
from typing import Any

import torch

from workers.harness.guest.watching import OperatorMode, operator_name
from workers.harness.layout import ARBITRARY_BYTE
from workers.harness.sandbox.wire import Message

# Those that choose elements by their size, with the dimension that they take by default.
_CHOOSERS = {"sort": -1, "topk": -1, "kthvalue": -1, "mode": -1}
_CHOOSERS |= dict.fromkeys(("argmax", "argmin", "max", "min", "median", "nanmedian"))  # type: ignore[arg-type]
# Those that choose the largest of each window, with the number of dimensions that a window has.
_POOLS = {"max_pool2d_with_indices": 2, "max_pool3d_with_indices": 3}
_POOLS |= {"adaptive_max_pool2d": 2, "adaptive_max_pool3d": 3}
_POOLED_AT_ONCE = 1 << 24
_SCANS = ("cummax", "cummin")
# Where an index repeats, any of its values may be the last one written.
_SCATTERS = ("scatter", "index_copy", "index_put", "put")
_UNINITIALISED = ("empty", "empty_like", "empty_strided", "new_empty")
# The results of each factorisation that may change sign together.
_SIGNED = {"_linalg_eigh": (1,), "_linalg_svd": (0, 2), "linalg_qr": (0, 1)}
# A kernel in low precision computes keys this far from the reference's, relative to their size.
_KEY_NOISE = 2**-6
# Less than the relative distance between two float32 values.
_TIE_STEP = 2**-26


class Reordering(OperatorMode):  # type: ignore[no-untyped-call]
    """Choice 0 meets elements first to last, 1 last to first, and the others in a random order.

    Each odd choice has the opposite noise of the one before it. `reply` gets `open`, which says
    whether any such operator ran, and `selected_from`, the lengths along which it sorted.
    """

    def __init__(self, choice: int, inputs: torch.Tensor, reply: Message) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._choice, self._reply = choice, reply
        self._inputs_address = inputs.untyped_storage().data_ptr()
        self._noise = torch.Generator(inputs.device).manual_seed(choice // 2)
        reply |= {"open": False, "selected_from": []}

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = operator_name(operator)
        parameters = operator._schema.arguments
        given = {each.name: arg for each, arg in zip(parameters, args, strict=False)}
        given |= kwargs or {}
        is_chooser = name in _CHOOSERS and any(each.name == "dim" for each in parameters)
        has_windows = name in _POOLS or name in _SCANS
        if (is_chooser or has_windows) and given["self"].numel() > 1:
            outs = [given.pop(each.name) for each in parameters if each.is_out]
            choose = self._choose if is_chooser else self._choose_in_windows
            result = choose(operator.overloadpacket if outs else operator, name, given)
            if outs:
                chosen = zip(outs, result if len(outs) > 1 else [result], strict=True)
                filled = tuple(out.resize_(part.shape).copy_(part) for out, part in chosen)
                result = filled if len(filled) > 1 else filled[0]
        elif name in _SCATTERS:
            target = given.pop("self")
            result = operator(target, **self._scattered(name, target, given))
        elif name == "_unique2" and not given.get("sorted", True):
            result = self._unsorted(*operator(*args, **(kwargs or {})))
        elif name in ("linalg_eig", "_linalg_eigvals"):
            found = operator(*args, **(kwargs or {}))
            order = self._order(args[0].shape[-1], args[0].device)
            is_pair = name == "linalg_eig"
            result = (found[0][..., order], -found[1][..., order]) if is_pair else found[..., order]
        elif name in _UNINITIALISED:
            result = operator(*args, **(kwargs or {}))
            result.untyped_storage().fill_(ARBITRARY_BYTE + self._choice)
        elif name in _SIGNED:
            parts = enumerate(operator(*args, **(kwargs or {})))
            result = tuple(-part if index in _SIGNED[name] else part for index, part in parts)
        else:
            return operator(*args, **(kwargs or {}))
        self._reply["open"] = True
        return result

    def _order(self, count: int, device: torch.device) -> torch.Tensor:
        if self._choice > 1:
            return torch.randperm(count, device=device)
        order = torch.arange(count, device=device)
        return order.flip(0) if self._choice else order

    def _choose(self, operator: Any, name: str, given: dict[str, Any]) -> Any:
        values, dim = given.pop("self"), given.get("dim", _CHOOSERS[name])
        if dim is None:
            order = self._order(values.numel(), values.device)
            keys = self._keys(values).flatten()[order].view(values.shape)
            return order.take(operator(keys, **given))
        order = self._order(values.shape[dim], values.device)
        if name == "mode":  # Of equally frequent values, any may be the one.
            places = order.take(_counts(values, dim).index_select(dim, order).argmax(dim, True))
            modes = values.gather(dim, places), places
            return modes if given.get("keepdim") else tuple(each.squeeze(dim) for each in modes)
        result = operator(self._keys(values).index_select(dim, order), **given)
        indices = order.take(result if torch.is_tensor(result) else result[1])
        if name in ("sort", "topk") and values.shape[dim] not in self._reply["selected_from"]:
            self._reply["selected_from"].append(values.shape[dim])
        if torch.is_tensor(result):
            return indices
        # The chosen values are the same however ties fall.
        chosen = operator(values, **given)[0]
        if given.get("sorted", True):
            return chosen, indices
        shuffle = self._order(indices.shape[dim], values.device)
        return chosen.index_select(dim, shuffle), indices.index_select(dim, shuffle)

    def _choose_in_windows(self, operator: Any, name: str, given: dict[str, Any]) -> Any:
        """To move elements would change the windows, so the order is added to the keys."""
        values = given.pop("self")
        if name in _SCANS:
            dim = given["dim"] % values.dim()
            shape, batches = (values.shape[dim], *[1] * (values.dim() - dim - 1)), [values]
        else:
            shape = values.shape[-_POOLS[name] :]
            batches = values.split(max(1, _POOLED_AT_ONCE // values[0].numel()))
        count = math.prod(shape)
        shares = self._order(count, values.device).view(shape).double() / count
        indices = [operator(self._untied(batch, shares), **given)[1] for batch in batches]
        return operator(values, **given)[0], torch.cat(indices)

    def _untied(self, values: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
        """Keys that only differ from the usual ones in that equal ones rise with their share."""
        keys = self._keys(values).double().clamp(-1e300, 1e300)
        if not values.is_floating_point():
            return keys + shares / 2
        return keys + shares * (_TIE_STEP * keys.abs() + 1e-200)

    def _keys(self, values: torch.Tensor) -> torch.Tensor:
        """An input's values are exact. Computed ones that nearly tie could be in either order."""
        is_input = values.untyped_storage().data_ptr() == self._inputs_address
        if is_input or not values.is_floating_point() or self._choice < 2:
            return values
        sizes = values.float().abs().nan_to_num(0, 0, 0)
        noise = torch.randn(values.shape, generator=self._noise, device=self._noise.device)
        step = -_KEY_NOISE if self._choice % 2 else _KEY_NOISE
        return values.float() + step * noise.to(values.device) * sizes.maximum(sizes.median())

    def _unsorted(self, values: torch.Tensor, inverse: torch.Tensor, counts: torch.Tensor) -> Any:
        """`inverse` and `counts` are empty unless they were asked for."""
        order = self._order(len(values), values.device)
        return values[order], order.argsort()[inverse], counts[order] if len(counts) else counts

    def _scattered(self, name: str, target: torch.Tensor, given: dict[str, Any]) -> dict[str, Any]:
        if name == "index_put":
            return self._index_put(target, given)
        if name == "put":
            order = self._order(given["index"].numel(), target.device)
            return given | {key: given[key].flatten()[order] for key in ("index", "source")}
        index, source = given["index"], "src" if name == "scatter" else "source"
        if source not in given or not index.dim():
            return given
        along = given["dim"] if name == "scatter" else 0
        order = self._order(index.shape[along], index.device)
        moved_source = given[source].index_select(given["dim"], order)
        return given | {"index": index.index_select(along, order), source: moved_source}

    def _index_put(self, target: torch.Tensor, given: dict[str, Any]) -> dict[str, Any]:
        """Names each written element by its coordinates, however the indices broadcast."""
        kinds = {each.dtype for each in given["indices"] if each is not None}
        if given.get("accumulate") or not kinds & {torch.int64, torch.int32}:
            return given
        ranges = [torch.arange(size, device=target.device) for size in target.shape]
        grids = torch.meshgrid(ranges, indexing="ij")
        places = [torch.ops.aten.index(grid, given["indices"]) for grid in grids]
        order = self._order(places[0].numel(), target.device)
        values = given["values"].to(target.device).expand(places[0].shape).flatten()[order]
        return given | {"indices": [each.flatten()[order] for each in places], "values": values}


def _counts(values: torch.Tensor, dim: int) -> torch.Tensor:
    """How often each element's value occurs along `dim`."""
    rows = values.movedim(dim, -1).contiguous()
    rows = rows.byte() if rows.dtype == torch.bool else rows
    ordered = rows.sort().values
    counts = torch.searchsorted(ordered, rows, right=True) - torch.searchsorted(ordered, rows)
    return counts.movedim(-1, dim)
