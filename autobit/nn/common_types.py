"""Names with which third-party layers annotate one number, or one for each dimension."""

from collections.abc import Sequence

from autobit.tensor import Tensor

_size_any_t = _size_1_t = _size_2_t = _size_3_t = int | tuple[int, ...]
_size_4_t = _size_5_t = _size_6_t = _size_any_t
_size_any_opt_t = _size_2_opt_t = _size_3_opt_t = int | None | tuple[int | None, ...]
_ratio_any_t = _ratio_2_t = _ratio_3_t = float | tuple[float, ...]
_tensor_list_t = Tensor | Sequence[Tensor]
_maybe_indices_t = Tensor | tuple[Tensor, Tensor]
