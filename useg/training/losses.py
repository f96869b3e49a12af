"""Mask2Former's set loss: match queries to segments, then score classes and masks.

Shapes: L decoder outputs, Q queries, C classes, N segments, P points or mask cells.
Void, crowd and padding count neither for nor against a mask, as in PQ.
"""

import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from useg.classes import ClassSet
from useg.training.config import Loss
from useg.training.examples import IGNORED, Example

CANDIDATES_PER_POINT = 3
UNCERTAIN_SHARE = 0.75


class SetLoss:
    """The loss of one image. Its parts are sums, so that any split of a batch adds up the same."""

    def __init__(self, how: Loss, classes: ClassSet, device: torch.device) -> None:
        self.how = how
        self.class_weights = torch.tensor([1.0] * len(classes) + [how.no_object], device=device)
        is_pinned = ~torch.tensor(classes.is_thing) & how.stuff_queries
        self.pinned_queries = int(is_pinned.sum())
        self.query_of_class = torch.where(is_pinned, is_pinned.cumsum(0) - 1, -1)

    def __call__(
        self,
        class_logits: Tensor,
        mask_logits: Tensor,
        pixel_logits: Tensor | None,
        example: Example,
    ) -> Tensor:
        """Weighted sums [3]: over queries (class), over segments (masks) and per image (pixels).

        Args:
            class_logits: [L, Q, C + 1]
            mask_logits: [L, Q, h, w], covering the example's image
            pixel_logits: [C, h × w] from the extra per-pixel classifier, if there is one
        """
        how, size = self.how, (mask_logits.shape[2], mask_logits.shape[3])
        class_logits = class_logits.float()
        if how.points == "all" or pixel_logits is not None:
            shares = cell_shares(example, size)

        if how.points == "all":
            logits, targets = mask_logits.detach().flatten(2), shares
        else:
            points = torch.rand(1, how.points, 2, device=mask_logits.device)
            logits = _sample(mask_logits.detach().flatten(0, 1)[None].float(), points)
            logits = logits.view(*mask_logits.shape[:2], -1)
            numbers = torch.arange(len(example.classes), device=points.device)
            targets = (_segments_at(example, points) == numbers[:, None]).float()
        costs = matching_costs(class_logits.detach(), logits, targets, example.classes, how)
        layers, queries, segments = self.match(costs, example.classes)

        wanted = torch.full_like(
            class_logits[..., 0], len(self.class_weights) - 1, dtype=torch.long
        )
        wanted[layers, queries] = example.classes[segments]
        class_loss = F.cross_entropy(
            class_logits.flatten(0, 1), wanted.flatten(), self.class_weights, reduction="sum"
        )

        matched = (
            mask_logits.flatten(0, 1).index_select(0, layers * wanted.shape[1] + queries).float()
        )
        if how.points == "all":
            logits, targets, counted = matched.flatten(1), shares[segments], shares.sum(0)
        else:
            points = uncertain_points(matched.detach(), how.points)
            logits, found = sample_for_gradient(matched, points), _segments_at(example, points)
            targets, counted = (found == segments[:, None]).float(), (found != IGNORED).float()
        cross_entropy, dice = mask_losses(logits, targets, counted)

        pixel_loss = class_loss.new_zeros(())
        if pixel_logits is not None:
            log_probs = pixel_logits.float().log_softmax(0)
            pixel_loss = -(log_probs[example.classes] * shares).sum() / shares.shape[1]
        mask_loss = how.mask * cross_entropy.sum() + how.dice * dice.sum()
        return torch.stack([how.classes * class_loss, mask_loss, how.pixel * pixel_loss])

    def divisors(self, examples: list[Example], queries: int) -> Tensor:
        """What the sums of `__call__` over these examples are to be divided by, [3]."""
        segments = sum(len(example.classes) for example in examples)
        unmatched = sum(max(queries - len(example.classes), 0) for example in examples)
        class_weight = queries * len(examples) - unmatched * (1 - self.how.no_object)
        return self.class_weights.new_tensor([class_weight, segments, len(examples)])

    def match(self, costs: Tensor, classes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Layer, query and segment [M] of each layer's cheapest matching under costs [L, Q, N]."""
        pinned_query = self.query_of_class[classes.cpu()]
        (pinned,), (free,) = torch.where(pinned_query >= 0), torch.where(pinned_query < 0)
        # A float16 overflow must reach the gradient scaler, and SciPy refuses NaN.
        free_costs = costs.cpu()[:, self.pinned_queries :, free].nan_to_num(0, 0, 0)
        pairs = []
        for layer, cost in enumerate(free_costs):
            rows, columns = map(torch.from_numpy, linear_sum_assignment(cost.numpy()))
            queries = torch.cat([pinned_query[pinned], rows + self.pinned_queries])
            segments = torch.cat([pinned, free[columns]])
            pairs.append(torch.stack([torch.full_like(queries, layer), queries, segments]))
        layers, queries, segments = torch.cat(pairs, 1).to(costs.device)
        return layers, queries, segments


def matching_costs(
    class_logits: Tensor, logits: Tensor, targets: Tensor, classes: Tensor, how: Loss
) -> Tensor:
    """Costs [L, Q, N] from class logits [L, Q, C + 1], mask logits [L, Q, P], targets [N, P].

    The mask terms are `mask_losses` of every pair, written as matrix products.
    """
    costs = -how.classes * class_logits.softmax(-1)[..., classes]
    counted = targets.sum(0)
    for cost, layer_logits in zip(costs, logits, strict=True):  # one layer fits the cache
        layer_logits = layer_logits.float()
        probs = layer_logits.sigmoid()
        cross_entropy = (_softplus(layer_logits) @ counted)[:, None] - layer_logits @ targets.T
        dice = _dice(probs @ targets.T, (probs @ counted)[:, None] + targets.sum(1))
        cost += how.mask * cross_entropy / counted.sum().clamp(min=1) + how.dice * dice
    return costs


def mask_losses(logits: Tensor, targets: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
    """Mean cross-entropy [M] and Dice loss [M] of mask logits [M, P].

    `counted`, [P] or [M, P], is each point's labelled share, and `targets` [M, P] the share of it
    that the segment covers.
    """
    probs = logits.sigmoid()
    cross_entropy = (_softplus(logits) * counted - logits * targets).sum(1)
    dice = _dice((probs * targets).sum(1), (probs * counted).sum(1) + targets.sum(1))
    return cross_entropy / counted.sum(-1).clamp(min=1), dice


def cell_shares(example: Example, size: tuple[int, int]) -> Tensor:
    """The share [N, h × w] of each cell of an h×w grid that each segment covers."""
    rows, columns = (
        torch.arange(pixels, device=example.segments.device) * cells // pixels
        for pixels, cells in zip(example.segments.shape, size, strict=True)
    )
    cells, kinds = size[0] * size[1], len(example.classes) - IGNORED
    bins = (example.segments - IGNORED) * cells + (rows[:, None] * size[1] + columns)
    counts = bins.flatten().bincount(minlength=kinds * cells).view(kinds, cells).float()
    return counts[-IGNORED:] / counts.sum(0).clamp(min=1)


def uncertain_points(mask_logits: Tensor, count: int) -> Tensor:
    """Points [M, count, 2] in the unit square, most of them where masks [M, h, w] are unsure."""
    masks, unsure = len(mask_logits), int(UNCERTAIN_SHARE * count)
    candidates = torch.rand(masks, CANDIDATES_PER_POINT * count, 2, device=mask_logits.device)
    margins = _sample(mask_logits[:, None], candidates)[:, 0].abs()
    chosen = margins.topk(unsure, largest=False, sorted=False).indices
    anywhere = torch.rand(masks, count - unsure, 2, device=mask_logits.device)
    return torch.cat([candidates.take_along_dim(chosen[..., None], 1), anywhere], 1)


def _softplus(logits: Tensor) -> Tensor:
    """`F.softplus`, whose log1p is slow on CPUs, in a seventh of the time."""
    size = logits.abs()
    return (logits + size) / 2 - size.sigmoid().log()


def _dice(overlap: Tensor, total: Tensor) -> Tensor:
    return 1 - (2 * overlap + 1) / (total + 1)


def _sample(maps: Tensor, points: Tensor) -> Tensor:
    """Maps [M, K, h, w] at (x, y) points [M, P, 2] of the unit square: [M, K, P]."""
    grid = 2 * points[:, None] - 1
    return F.grid_sample(maps, grid, padding_mode="border", align_corners=False)[:, :, 0]


def sample_for_gradient(masks: Tensor, points: Tensor) -> Tensor:
    """`_sample` of masks [M, h, w], as [M, P]. Slower, but its gradient repeats on a GPU."""
    height, width = masks.shape[1:]
    x, y = (
        (shares * cells - 0.5).clamp(0, cells - 1)
        for shares, cells in zip(points.unbind(2), (width, height), strict=True)
    )
    columns, rows = (torch.stack([z.floor(), z.ceil()], 1).long() for z in (x, y))
    cells = (rows[:, :, None] * width + columns[:, None]).flatten(1)
    corners = masks.flatten(1).gather(1, cells).unflatten(1, (2, 2, points.shape[1]))
    left, right = corners.unbind(2)
    upper, lower = left.lerp(right, x.frac()[:, None]).unbind(1)
    return upper.lerp(lower, y.frac())


def _segments_at(example: Example, points: Tensor) -> Tensor:
    height, width = example.segments.shape
    return example.segments[(points[..., 1] * height).long(), (points[..., 0] * width).long()]
