"""What PyTorch scripts mention but a CPU engine has no use for, and `torch` as autobit's name.

Each name here answers truthfully, and refuses clearly what autobit cannot do.
"""

__capture__ = "attributes"  # see Note [What a package reads]
