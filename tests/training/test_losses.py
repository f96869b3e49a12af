import itertools
import math

import pytest
import torch
import torch.nn.functional as F

from useg.classes import ClassSet
from useg.training.config import Loss
from useg.training.examples import IGNORED, Example
from useg.training.losses import (
    SetLoss,
    cell_shares,
    mask_losses,
    sample_for_gradient,
    uncertain_points,
)

CLASSES = ClassSet(("car", "road", "sky"), (True, False, False))
CPU = torch.device("cpu")


def example(rows, classes):
    segments = torch.tensor(rows, dtype=torch.int32)
    image = torch.zeros(*segments.shape, 3, dtype=torch.uint8)
    return Example(image, segments, torch.tensor(classes, dtype=torch.long))


def plain_loss(class_logits, mask_logits, target):
    """The published loss on every labelled pixel, with each possible matching tried in turn."""
    labelled, count = target.segments != IGNORED, len(target.classes)
    total = 0
    for classes, masks in zip(class_logits, mask_logits, strict=True):

        def mask_term(query, segment, masks=masks):
            logits, truth = masks[query][labelled], (target.segments[labelled] == segment).float()
            probs = logits.sigmoid()
            dice = 1 - (2 * (probs * truth).sum() + 1) / (probs.sum() + truth.sum() + 1)
            return 5 * F.binary_cross_entropy_with_logits(logits, truth) + 5 * dice

        def cost(queries, probs=classes.softmax(-1), mask_term=mask_term):  # noqa: B008
            return sum(
                mask_term(q, s) - 2 * probs[q, target.classes[s]] for s, q in enumerate(queries)
            ).item()

        best = min(itertools.permutations(range(len(classes)), count), key=cost)
        wanted = torch.full((len(classes),), len(CLASSES))
        wanted[list(best)] = target.classes
        total += 2 * F.cross_entropy(classes, wanted, torch.tensor([1, 1, 1, 0.1]))
        total += sum(mask_term(q, s) for s, q in enumerate(best)) / count
    return total


def our_loss(class_logits, mask_logits, target, **settings):
    loss = SetLoss(Loss(**settings), CLASSES, CPU)
    divisors = loss.divisors([target], class_logits.shape[1]).clamp(min=1)
    return (loss(class_logits, mask_logits, None, target) / divisors).sum()


@pytest.mark.parametrize("seed", range(4))
def test_loss_and_gradients_equal_the_plain_definition(seed):
    torch.manual_seed(seed)
    target = example(torch.randint(-1, 3, (5, 7)).tolist(), [0, 0, 2])
    logits = [(3 * torch.randn(shape)).requires_grad_() for shape in ((2, 4, 4), (2, 4, 5, 7))]
    ours, plain = our_loss(*logits, target, points="all"), plain_loss(*logits, target)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        torch.autograd.grad(ours, logits), torch.autograd.grad(plain, logits)
    )


@pytest.mark.parametrize("points", ["all", 2000])
def test_a_right_prediction_costs_little_whatever_it_says_on_void(points):
    torch.manual_seed(0)
    blocks = torch.tensor([[0, 0, 1], [2, IGNORED, 1]])
    segments = blocks.repeat_interleave(30, 0).repeat_interleave(20, 1)
    target = example(segments.tolist(), [2, 0, 1])
    order = [2, 3, 0, 1]  # each query's segment; there is no segment 3
    classes = 30 * F.one_hot(torch.tensor([1, 3, 2, 0]))[None].float()
    masks = torch.stack([(segments == s) | (segments == IGNORED) for s in order])[None] * 60.0 - 30
    assert our_loss(classes, masks, target, points=points) < 0.05
    assert our_loss(classes, masks.flip(-1), target, points=points) > 5


@pytest.mark.parametrize("points", ["all", 16])
@pytest.mark.parametrize("rows, classes", [([[-1, -1, -1]], []), ([[0, 1, 2]], [0, 0, 0])])
def test_no_segments_or_more_segments_than_queries(points, rows, classes):
    class_logits = torch.zeros(1, 2, 4)
    masks = torch.zeros(1, 2, 1, 3, requires_grad=True)
    loss = SetLoss(Loss(points=points), CLASSES, CPU)
    sums = loss(class_logits, masks, None, example(rows, classes))
    sums.sum().backward()
    class_loss = sums[0] / loss.divisors([example(rows, classes)], 2)[0]
    assert class_loss.item() == pytest.approx(2 * math.log(4))
    assert masks.grad.isfinite().all() and masks.grad.any() == bool(classes)


def test_the_pixel_loss_is_a_cross_entropy_of_labelled_cells():
    loss = SetLoss(Loss(points="all", pixel=3), CLASSES, CPU)
    probs = torch.tensor([[0.5, 0.1, 0.2], [0.25, 0.1, 0.2], [0.25, 0.8, 0.6]])
    target = example([[0, 1, IGNORED]], [0, 2])
    sums = loss(torch.zeros(1, 2, 4), torch.zeros(1, 2, 1, 3), probs.log(), target)
    assert sums[2].item() == pytest.approx(3 * -(math.log(0.5) + math.log(0.8)) / 3)


def test_stuff_keeps_its_own_queries_however_costly():
    loss = SetLoss(Loss(stuff_queries=True), CLASSES, CPU)
    costs = torch.tensor([[[0.0, 0], [9, 0], [0, 5], [0, 4]]])
    _, queries, segments = loss.match(costs, torch.tensor([2, 0]))  # sky, car
    assert dict(zip(segments.tolist(), queries.tolist(), strict=True)) == {0: 1, 1: 3}


def test_cell_shares():
    shares = cell_shares(example([[0, 0, 0, 1], [0, 0, IGNORED, 1]], [1, 2]), (1, 2))
    assert shares.tolist() == [[1, 0.25], [0, 0.5]]


def test_extreme_logits_give_finite_losses():
    logits, targets = torch.tensor([[-500.0, 500, 0]]), torch.tensor([[1.0, 1, 0]])
    cross_entropy, dice = mask_losses(logits, targets, torch.ones(3))
    assert cross_entropy.item() == pytest.approx((500 + math.log(2)) / 3)
    assert dice.item() == pytest.approx(1 - 3 / 4.5)


def test_points_are_read_bilinearly_up_to_the_borders():
    torch.manual_seed(0)
    masks, points = torch.randn(3, 5, 7, requires_grad=True), torch.rand(3, 200, 2)
    points[:, :2] = torch.tensor([[0.0, 1.0], [0.5, 0.5]])  # a corner, and a cell's centre
    grid = 2 * points[:, None] - 1
    plain = F.grid_sample(masks[:, None], grid, padding_mode="border", align_corners=False)
    found = sample_for_gradient(masks, points), plain[:, 0, 0]
    torch.testing.assert_close(*found)
    torch.testing.assert_close(*(torch.autograd.grad(x.square().sum(), masks) for x in found))


def test_three_quarters_of_the_points_lie_near_the_mask_edge():
    torch.manual_seed(0)
    ramp = torch.linspace(-3, 7, 100).expand(1, 10, 100)  # crosses zero at x = 0.3
    near = (uncertain_points(ramp, 4000)[0, :, 0] - 0.3).abs() < 0.14
    assert near.float().mean().item() == pytest.approx(0.75 + 0.25 * 0.28, abs=0.02)
