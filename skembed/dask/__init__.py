"""Estimators that fit one graph on a Dask cluster. They require the ``dask`` extra."""

from skembed._utils.extras import import_extra

for _module_name in ("distributed", "pandas", "pyarrow", "dask.dataframe"):
    import_extra(_module_name, "dask")

from skembed.dask._estimators import DaskBiNE, DaskComE  # noqa: E402

__all__ = ["DaskBiNE", "DaskComE"]
