"""The machinery of `vmap` and of forward mode. `autobit.func` is its public face."""
