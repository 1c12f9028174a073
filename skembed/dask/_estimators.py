"""The estimators DaskComE and DaskBiNE."""

import dask.dataframe as dd
import pandas as pd

from skembed._bine import BiNE
from skembed._bine.model import COLUMNS
from skembed._come import ComE
from skembed._graph.indices import Nodes
from skembed.dask._base import DaskEmbedding
from skembed.dask._frames import (
    make_community_frame,
    make_recommendation_frame,
    make_vector_frame,
)


class DaskComE(DaskEmbedding[ComE]):
    """ComE on a Dask cluster, with its embedding tables sharded among the workers.

    It has the parameters of `ComE`, and `client`. ``directed=True`` keeps the direction of the
    edges. Attributes, `warm_start` and ``device="cuda"`` are not supported. `n_jobs` is ignored,
    because each worker uses its own number of threads.

    The model stays on the cluster while the estimator or one of its frames is referenced. Of the
    fitted attributes, the estimator has `loss_curve_` and the scalars, such as `n_communities_`.
    Pickling it omits the client, and downloads the model as `to_local` does.

    Examples
    --------
    >>> from distributed import Client
    >>> from skembed.dask import DaskComE
    >>> model = DaskComE(client=Client(address)).fit("edges.parquet")  # doctest: +SKIP
    >>> model.communities().to_parquet("communities.parquet")  # doctest: +SKIP
    """

    _local_class = ComE

    def communities(self, *, level: int | None = None) -> dd.DataFrame:
        """Return each fitted node's community, indexed by id.

        Parameters
        ----------
        level : int, default=None
            A level of the hierarchy, as in `ComE.communities`. If None, the default level.

        Returns
        -------
        dask.dataframe.DataFrame
            A lazy frame with the column `community`, in the order of the ids.
        """
        if (local := self._get_restored_estimator()) is not None:
            return dd.from_pandas(local.communities(level=level))
        return make_community_frame(self._get_remote_fit(), level)


class DaskBiNE(DaskEmbedding[BiNE]):
    """BiNE on a Dask cluster, with its embedding tables sharded among the workers.

    It has the parameters of `BiNE`, and `client`. Sources are the rows, and targets are the
    columns. Attributes, `warm_start` and ``device="cuda"`` are not supported. `n_jobs` is ignored,
    because each worker uses its own number of threads.

    The model stays on the cluster while the estimator or one of its frames is referenced. Of the
    fitted attributes, the estimator has `loss_curve_` and the scalars, such as `regularization_`.
    Pickling it omits the client, and downloads the model as `to_local` does.

    Examples
    --------
    >>> from distributed import Client
    >>> from skembed.dask import DaskBiNE
    >>> model = DaskBiNE(client=Client(address)).fit("events.parquet")  # doctest: +SKIP
    >>> model.recommendations(n=5).to_parquet("recommendations.parquet")  # doctest: +SKIP
    """

    _local_class = BiNE

    def column_vectors(self) -> dd.DataFrame:
        """Return the vectors of the fitted columns, indexed by id.

        Returns
        -------
        dask.dataframe.DataFrame of shape (n_columns, n_components)
            A lazy frame, in the order of the ids.
        """
        if (local := self._get_restored_estimator()) is not None:
            return dd.from_pandas(local.column_vectors())
        return make_vector_frame(self._get_remote_fit(), COLUMNS)

    def recommendations(
        self,
        *,
        n: int = 10,
        allow: Nodes | None = None,
        block: Nodes | pd.DataFrame | None = None,
        keep_known: bool = False,
    ) -> dd.DataFrame:
        """Return the ids of each fitted row's top columns.

        While the frame is computed, each worker holds the vectors of all columns.

        Parameters
        ----------
        n, allow, block, keep_known
            As in `BiNE.recommendations`.

        Returns
        -------
        dask.dataframe.DataFrame
            A lazy frame with the columns id, rank, column and score, in the order of the ids.
        """
        query: dict = {"n": n, "allow": allow, "block": block, "keep_known": keep_known}
        if (local := self._get_restored_estimator()) is not None:
            return dd.from_pandas(local.recommendations(**query))
        return make_recommendation_frame(self._get_remote_fit(), query)
