"""Ways round the backward passes that PyTorch has no good bf16 kernel for on a CPU.

They take up to 60 times as long as in float32, which is enough to make a whole ViT or MobileNet slower in bf16.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.modules.utils import _pair

_MOST_KEYS = 1024
"""For attention as two matrix products, which keeps a weight for each pair of tokens."""


def will_go_back(*inputs: Tensor) -> bool:
    """Return whether a call on these inputs would get a backward pass in bf16."""
    in_bf16 = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
    return in_bf16 and torch.is_grad_enabled() and any(each.requires_grad for each in inputs)


def is_strided_depthwise(weight: Tensor, stride: Any, groups: int) -> bool:
    return groups > 1 and weight.shape[1] == 1 and max(_pair(stride)) > 1


def in_float32(function: Any, *args: Any, **kwargs: Any) -> Tensor:
    def wide(each: Any) -> Any:
        return each.float() if isinstance(each, Tensor) and each.is_floating_point() else each

    with torch.autocast("cpu", enabled=False):
        return function(*map(wide, args), **{name: wide(each) for name, each in kwargs.items()}).bfloat16()


def attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Any = None, *args: Any, **kwargs: Any) -> Any:
    if not will_go_back(query, key, value):
        return None
    scale = kwargs.pop("scale", None)
    if attn_mask is None and not any((*args, *kwargs.values())) and key.shape[-2] <= _MOST_KEYS:
        return ((query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT).softmax(-1) @ value
    return in_float32(F.scaled_dot_product_attention, query, key, value, attn_mask, *args, scale=scale, **kwargs)


def multi_head_attention(query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`nn.MultiheadAttention` calls attention out of our sight. Asked for its weights, it uses two matrix products."""
    masked = any(kwargs.get(mask) is not None for mask in ("attn_mask", "key_padding_mask"))
    if masked or kwargs.get("need_weights", True) or len(key) > _MOST_KEYS or not will_go_back(query, key, value):
        return F.multi_head_attention_forward(query, key, value, *args, **kwargs)
    asking: dict[str, Any] = kwargs | {"need_weights": True, "average_attn_weights": False}
    return F.multi_head_attention_forward(query, key, value, *args, **asking)[0], None
