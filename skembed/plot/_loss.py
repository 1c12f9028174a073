"""Plot of the training loss."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skembed._bine import BiNE
from skembed._come import ComE
from skembed._utils.sklearn import validate_params
from skembed.plot._drawing import get_or_create_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@validate_params({"model": [ComE, BiNE]}, prefer_skip_nested_validation=True)
def loss_curve(model: ComE | BiNE, *, label: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """Plot the `loss_curve_` of a fitted model against the iteration number.

    Parameters
    ----------
    model : ComE or BiNE
        A fitted estimator.
    label : str, optional
        The label of the curve in ``ax.legend()``, for comparing several fits on one Axes.
    ax : matplotlib Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib Axes
        The Axes that contains the plot.

    Examples
    --------
    >>> from skembed import ComE, datasets, plot
    >>> adjacency, _ = datasets.make_communities(600, 3, random_state=0)
    >>> ax = plot.loss_curve(ComE(max_iter=3, random_state=0).fit(adjacency))
    >>> ax.lines[0].get_xdata().tolist()
    [1, 2, 3]
    """
    check_is_fitted(model)
    ax = get_or_create_axes(ax)
    losses = model.loss_curve_
    ax.plot(np.arange(1, len(losses) + 1), losses, marker=".", label=label)
    ax.set(xlabel="iteration", ylabel="sampled objective")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return ax
