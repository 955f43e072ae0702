"""Shuffling a Dask DataFrame on the workers of a `distributed` cluster."""

from faro._errors import naming_packages

with naming_packages():
    from faro.dask._client import shuffle

__all__ = ["shuffle"]
