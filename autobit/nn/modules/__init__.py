"""`Module` and the layers, one family a file. `autobit.nn` exports them."""
