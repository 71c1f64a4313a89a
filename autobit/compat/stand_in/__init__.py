"""A folder for `sys.path`, through which a worker process finds autobit as `torch`."""
