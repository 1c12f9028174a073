"""Base class of DaskComE and DaskBiNE: parameters, the client, and the reference to the fit."""

import copy
import inspect
import warnings
from collections.abc import Hashable
from numbers import Integral
from typing import Any, ClassVar, Self

import dask.dataframe as dd
from distributed import Client, get_client
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skembed._base import GraphEmbedding
from skembed._bine.model import ROWS
from skembed._graph.columns import EdgeOptions
from skembed._utils.messages import ErrorMessage, Option
from skembed._utils.seeds import Seed, as_generator
from skembed.dask._edge_table import EdgeTable
from skembed.dask._frames import make_vector_frame
from skembed.dask._remote_fit import RemoteFit, fit_remotely

# The only value of each of these parameters that a cluster supports.
_REQUIRED_VALUES = {"device": "cpu", "warm_start": False, "attribute_transformer": None}
_UNSUPPORTED_EDGE_OPTIONS = ("attributes", "column_attributes", "nodes")
_CLIENT_DOCUMENTATION = """\
client : distributed.Client or None, default=None
    The client of the cluster. If None, the default client.
"""


class DaskEmbedding[Local: GraphEmbedding](BaseEstimator):
    """An estimator with the parameters of `_local_class` and `client`, that fits on a cluster."""

    _local_class: ClassVar[type[GraphEmbedding]]
    # A restored pickle has the downloaded estimator in place of the references to the cluster.
    _fit: RemoteFit | Local

    client: Client | None
    n_jobs: int | None
    random_state: Seed
    verbose: int

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Define and document `__init__`. scikit-learn reads the parameters from its signature."""
        super().__init_subclass__(**kwargs)
        if "_local_class" not in vars(cls):
            return
        local_class = cls._local_class

        def initialize(self: Any, *args: Any, client: Client | None = None, **kwargs: Any) -> None:
            vars(self).update(local_class(*args, **kwargs).get_params(deep=False), client=client)

        signature = inspect.signature(local_class.__init__)
        client = inspect.Parameter("client", inspect.Parameter.KEYWORD_ONLY, default=None)
        parameters = [*signature.parameters.values(), client]
        vars(initialize)["__signature__"] = signature.replace(parameters=parameters)
        cls.__init__ = initialize  # type: ignore[method-assign]

        if cls.__doc__ and local_class.__doc__:
            local_doc = inspect.cleandoc(local_class.__doc__)
            section = local_doc[local_doc.index("Parameters\n") : local_doc.index("\nAttributes\n")]
            summary, *examples = inspect.cleandoc(cls.__doc__).partition("\nExamples\n")
            cls.__doc__ = "".join([summary, "\n", section, _CLIENT_DOCUMENTATION, *examples])

    def __getattr__(self, name: str) -> Any:
        fit = vars(self).get("_fit")
        if fit is not None and name.endswith("_") and not name.startswith("_"):
            raise AttributeError(
                f"{type(self).__name__} has no attribute {name!r}. Fitted arrays stay on the "
                "cluster: read them as Dask DataFrames, or download them with to_local()."
            )
        return object.__getattribute__(self, name)  # Raises the original error.

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted copy that shares the client, which cannot be copied."""
        parameters = clone(self._make_local_estimator()).get_params(deep=False)
        return type(self)(**parameters, client=self.client)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(self.__dict__)
        return duplicate

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | {"client": None}
        if "_fit" in state:
            state["_fit"] = self.to_local()
        return state

    @property
    def client_(self) -> Client:
        """The client of the fit: `client`, or else the default client."""
        check_is_fitted(self)
        return self._fit.result.client if isinstance(self._fit, RemoteFit) else self._get_client()

    def fit(
        self,
        X: EdgeTable,
        y: object = None,
        *,
        source: Hashable = None,
        target: Hashable = None,
        weight: Hashable = "auto",
        time: Hashable = "auto",
        duplicates: str = "auto",
        skip_missing: bool = False,
        **options: Any,
    ) -> Self:
        """Build the graph of an edge table on the workers, and fit it there.

        The graph is that of `Graph.from_edges`, with its ids in sorted order.

        Parameters
        ----------
        X : dask.dataframe.DataFrame, str or path-like
            A table with one edge per row, or the path of a Parquet file or directory that every
            worker can read. Ids must be integers or strings.
        y : ignored
            Not used, present for API consistency by convention.
        source, target, weight, time, duplicates, skip_missing
            As in `Graph.from_edges`.
        **options
            DaskComE accepts ``bipartite=False``, for columns such as "user" and "item" whose equal
            ids are the same node. Attributes and `nodes` are not supported.

        Returns
        -------
        self
            The fitted estimator.
        """
        estimator = self._make_local_estimator()
        estimator._validate_params()
        self._check_support(options)
        edge_options = EdgeOptions(
            source,
            target,
            weight,
            bipartite=options.get("bipartite", estimator._bipartite or None),
            directed=getattr(self, "directed", "auto") not in ("auto", False),
            skip_missing=skip_missing,
            time=time,
            duplicates=duplicates,
        )
        client = self._get_client()
        if not isinstance(self.random_state, Integral):
            # The coordinator gets the current state, and the caller's advances as in a local fit.
            generator = check_random_state(None) if self.random_state is None else self.random_state
            estimator.random_state = copy.deepcopy(generator)
            as_generator(generator)
        fit = fit_remotely(client, estimator, X, edge_options, self.verbose)
        self.__dict__.update(
            fit.summary.attributes, _fit=fit, _parameters=self._get_local_parameters()
        )
        return self

    def vectors(self) -> dd.DataFrame:
        """Return the vectors of the fitted rows, indexed by id.

        Returns
        -------
        dask.dataframe.DataFrame of shape (n_rows, n_components)
            A lazy frame, in the order of the ids.
        """
        if (local := self._get_restored_estimator()) is not None:
            return dd.from_pandas(local.vectors())
        return make_vector_frame(self._get_remote_fit(), ROWS)

    def to_local(self) -> Local:
        """Download the model, which must fit in the client's memory.

        Returns
        -------
        ComE or BiNE
            An ordinary fitted estimator, which does not need the cluster.
        """
        if (local := self._get_restored_estimator()) is not None:
            return copy.copy(local)
        return self._get_remote_fit().download_estimator().set_params(**self._parameters)

    def _get_restored_estimator(self) -> Local | None:
        """Return the model that was unpickled, or None if the model is on a cluster."""
        check_is_fitted(self)
        return None if isinstance(self._fit, RemoteFit) else self._fit

    def _get_remote_fit(self) -> RemoteFit:
        assert isinstance(self._fit, RemoteFit)
        if self.client_.status != "running":
            raise RuntimeError(
                f"The model was on the cluster of a client that is now {self.client_.status}. Fit "
                "it again, and call to_local() or write its results before closing the client."
            )
        return self._fit

    def _get_client(self) -> Client:
        if self.client is None:
            try:
                return get_client()
            except ValueError:
                raise ValueError(
                    f"{type(self).__name__} requires a dask.distributed.Client, but client is None "
                    "and there is no default client. Create a Client, and pass it as client."
                ) from None
        if not isinstance(self.client, Client):
            raise TypeError(
                f"client must be a dask.distributed.Client or None, got {self.client!r}."
            )
        return self.client

    def _get_local_parameters(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        del parameters["client"]
        return parameters

    def _make_local_estimator(self) -> GraphEmbedding:
        return self._local_class(**self._get_local_parameters())

    def _check_support(self, options: dict[str, Any]) -> None:
        """Raise an error that names the first unsupported parameter, or key of `options`."""
        remedy = " is not supported on a cluster. Omit it, or fit on one machine."
        for name, required_value in _REQUIRED_VALUES.items():
            if (value := getattr(self, name, required_value)) != required_value:
                raise ValueError(ErrorMessage(Option(name, value), remedy))
        for name, value in options.items():
            if name in _UNSUPPORTED_EDGE_OPTIONS:
                raise ValueError(ErrorMessage(Option(name), remedy))
            if name != "bipartite":
                hint = " It is a parameter of DaskComE." if name == "directed" else ""
                raise TypeError(f"fit got an unexpected keyword argument {name!r}.{hint}")
            if bool(value) != self._local_class._bipartite:
                raise ValueError(
                    f"{type(self).__name__} does not support bipartite={value!r}. DaskBiNE fits "
                    "bipartite graphs, and DaskComE all others."
                )
        if self.n_jobs not in (-1, None):
            message = " is ignored on a cluster, where each worker uses its own number of threads."
            warnings.warn(ErrorMessage(Option("n_jobs", self.n_jobs), message), stacklevel=3)
