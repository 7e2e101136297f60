"""The rows of the table, a file for each family of ops."""

from . import (
    draws,
    elementwise,
    factories,
    indexing,
    layers,
    lists,
    movement,
    products,
    reductions,
    special,
)

__all__ = [
    "draws",
    "elementwise",
    "factories",
    "indexing",
    "layers",
    "lists",
    "movement",
    "products",
    "reductions",
    "special",
]
