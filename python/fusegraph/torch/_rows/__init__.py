"""The rows of the table, a file for each family of ops."""

from . import elementwise, layers, lists

__all__ = ["elementwise", "layers", "lists"]
