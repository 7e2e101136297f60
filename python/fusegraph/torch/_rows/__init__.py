"""The rows of the table, a file for each family of ops."""

from . import (
    attention,
    draws,
    elementwise,
    factories,
    images,
    indexing,
    layers,
    lists,
    movement,
    norms,
    pools,
    products,
    reductions,
    special,
)

__all__ = [
    "attention",
    "draws",
    "elementwise",
    "factories",
    "images",
    "indexing",
    "layers",
    "lists",
    "movement",
    "norms",
    "pools",
    "products",
    "reductions",
    "special",
]
