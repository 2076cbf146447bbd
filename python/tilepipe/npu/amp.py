"""Autocast on the device, and `torch.npu.amp`. Each operator is assumed to have the precision that it has on CUDA."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

_LOW_PRECISION = """
    _convolution _scaled_dot_product_flash_attention _thnn_fused_gru_cell _thnn_fused_lstm_cell addbmm addmm addmv addr
    baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d
    convolution einsum gru_cell linalg_multi_dot linalg_vecdot linear lstm_cell matmul mm mv prelu rnn_relu_cell
    rnn_tanh_cell scaled_dot_product_attention
""".split()
_FP32 = """
    _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss
    cosine_similarity cumprod cumsum dist erfinv exp expm1 frobenius_norm group_norm hinge_embedding_loss huber_loss
    kl_div l1_loss layer_norm linalg_matrix_norm linalg_matrix_sqrth linalg_vector_norm log log10 log1p log2 log_softmax
    logsumexp margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss native_layer_norm nll_loss
    nll_loss2d norm nuclear_norm pdist poisson_nll_loss pow prod reciprocal renorm rms_norm rsqrt sinh smooth_l1_loss
    soft_margin_loss softmax softplus sum tan triplet_margin_loss upsample_bicubic2d upsample_bilinear2d
    upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
""".split()
_WIDEST = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot".split()

_KEY = "AutocastPrivateUse1"
_WITHOUT_AUTOCAST = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEY))


def _is_cast(value: Any) -> bool:
    is_on_device = isinstance(value, torch.Tensor) and value.device.type == "npu"
    return is_on_device and value.is_floating_point() and value.dtype != torch.float64


def _low(arguments: Any) -> torch.dtype:
    return torch.get_autocast_dtype("npu")


def _fp32(arguments: Any) -> torch.dtype:
    return torch.float32


def _widest(arguments: Any) -> torch.dtype:
    has_fp32 = any(_is_cast(each) and each.dtype == torch.float32 for each in tree_leaves(arguments))
    return torch.float32 if has_fp32 else _low(arguments)


def _run_cast(operator: str, choose: Callable[[Any], torch.dtype], /, *args: Any, **kwargs: Any) -> Any:
    dtype = choose((args, kwargs))
    packet, _, overload = operator.partition(".")
    with torch._C._ExcludeDispatchKeyGuard(_WITHOUT_AUTOCAST):
        args, kwargs = tree_map_only(torch.Tensor, lambda x: x.to(dtype) if _is_cast(x) else x, (args, kwargs))
        return getattr(getattr(torch.ops.aten, packet), overload or "default")(*args, **kwargs)


def register_casts() -> torch.library.Library:
    """Only for the overloads that this torch casts on CUDA."""
    policies = dict.fromkeys(_LOW_PRECISION, _low) | dict.fromkeys(_FP32, _fp32) | dict.fromkeys(_WIDEST, _widest)
    library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    for name in torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA"):
        operator = name.removeprefix("aten::")
        if policy := policies.get(operator.partition(".")[0]):
            library.impl(operator, functools.partial(_run_cast, operator, policy), _KEY)
    return library  # type: ignore[no-any-return]


class autocast(torch.amp.autocast_mode.autocast):
    def __init__(self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True) -> None:
        super().__init__("npu", dtype, enabled, cache_enabled)


class GradScaler(torch.amp.grad_scaler.GradScaler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("npu", *args, **kwargs)


custom_fwd = functools.partial(torch.amp.autocast_mode.custom_fwd, device_type="npu")
custom_bwd = functools.partial(torch.amp.autocast_mode.custom_bwd, device_type="npu")
