from seaweed import store  # noqa: F401
