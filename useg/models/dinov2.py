"""timm's DINOv2 as a backbone: its last four blocks are the feature maps."""

import torch
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from useg.models.architecture import DINOV2_PATCH, Dinov2Sizes


class Dinov2(VisionTransformer):
    def __init__(self, sizes: Dinov2Sizes) -> None:
        super().__init__(
            img_size=sizes.grid * DINOV2_PATCH,
            patch_size=DINOV2_PATCH,
            embed_dim=sizes.width,
            depth=sizes.depth,
            num_heads=sizes.heads,
            reg_tokens=sizes.registers,
            init_values=1e-5,
            num_classes=0,
            no_embed_class=True,
            dynamic_img_size=True,
            dynamic_img_pad=True,
        )
        self.norm = nn.Identity()
        self.channels = (sizes.width,) * 4

    def _pos_embed(self, patches: Tensor) -> Tensor:
        """Patches [B, h, w, C] to tokens. Training resizes on the CPU, whose gradient repeats."""
        assert self.pos_embed is not None
        table = self.pos_embed.cpu() if self.training else self.pos_embed
        positions = resample_abs_pos_embed(table, list(patches.shape[1:3]), num_prefix_tokens=0)
        extra = (tokens for tokens in (self.cls_token, self.reg_token) if tokens is not None)
        first = [tokens.expand(len(patches), -1, -1) for tokens in extra]
        return torch.cat([*first, patches.flatten(1, 2) + positions.to(patches.device)], 1)

    def forward(self, pixels: Tensor) -> list[Tensor]:  # type: ignore[override]
        """[B, 3, H, W] to four maps, all at stride 14."""
        return list(self.forward_intermediates(pixels, 4, intermediates_only=True))  # type: ignore[arg-type]
