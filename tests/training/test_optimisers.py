import torch
from torch import nn

from useg.classes import CITYSCAPES
from useg.training.mask2former import Mask2FormerFamily
from useg.training.optimisers import Muon, optimisers


def test_muon_follows_torchs_own_on_a_flattened_convolution():
    torch.manual_seed(0)
    start = torch.randn(24, 8, 3, 3) / 10
    ours = nn.Parameter(start.to(memory_format=torch.channels_last, copy=True))
    theirs = nn.Parameter(start.flatten(1).clone())
    settings = {"lr": 0.01, "weight_decay": 1.0}
    both = (
        Muon([ours], settings),
        torch.optim.Muon([theirs], **settings, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(5):
        ours.grad = torch.randn_like(start)
        theirs.grad = ours.grad.flatten(1)
        for optimiser in both:
            optimiser.step()
    moved = theirs - start.flatten(1)
    assert (ours.flatten(1) - theirs).norm() < 0.03 * moved.norm()  # torch's rounds to bfloat16


def test_muon_takes_the_heads_hidden_matrices_and_adamw_the_rest(tiny):
    def shares(**optimiser):
        config = tiny(optimiser=optimiser, loss={"pixel": 1})
        family = Mask2FormerFamily(config)
        learner = family.learner(*family.start(CITYSCAPES), torch.device("cpu"))
        named = dict(learner.named_parameters())
        names = {weight: name.removeprefix("network.") for name, weight in named.items()}
        return [
            {names[weight] for group in each.param_groups for weight in group["params"]}
            for each in optimisers(named, config.optimiser)
        ]

    (everything,), (adamw, muon) = shares(), shares(muon_rate=0.01)
    assert adamw == everything - muon
    assert {"pixel_decoder.output.conv.weight", "query_decoder.embed.0.weight"} <= muon
    assert {
        "backbone.stem.weight",
        "per_pixel.weight",
        "pixel_decoder.layers.0.attention.offsets.weight",
        "query_decoder.classify.weight",
        "query_decoder.norm.weight",
        "query_decoder.queries",
    } <= adamw
