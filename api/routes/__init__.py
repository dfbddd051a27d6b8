"""Each module here declares a group of routes when it is imported."""

from api.routing import import_modules


def load() -> None:
    import_modules(__name__, __path__)
