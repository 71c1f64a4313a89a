"""An older home of two functions of `library`."""

from autobit.library import get_ctx, impl_abstract

__all__ = ["get_ctx", "impl_abstract"]
