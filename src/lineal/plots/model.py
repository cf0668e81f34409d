"""Plots of a model's coefficients, and of how it was fitted."""

from math import ceil, isqrt
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import MaxNLocator

from lineal import losses
from lineal.evaluation.effects import Effect, find_largest_effects, get_output_names
from lineal.exceptions import InputError, InputTypeError, ParameterError, format_parameter
from lineal.plots import style

if TYPE_CHECKING:
    from lineal.estimators.regularization_path import Path


def _require_attribute(model: object, attribute: str, expected: str) -> Any:
    if not hasattr(model, attribute):
        raise InputTypeError(f"This {type(model).__name__} has no {attribute}. Pass {expected}.")
    return getattr(model, attribute)


def coefficients(model: object, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the largest standardized coefficients, with 95% intervals if the fit is unpenalized.

    Parameters
    ----------
    model : estimator
        A fitted linear model. A scikit-learn model's coefficients are shown unstandardized.
    top : int, default=20
        The number of coefficients to show.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import lineal
    >>> X, y = [[0, 1], [1, 3], [2, 2], [3, 5], [4, 3], [5, 4]], [1, 2, 4, 6, 9, 10]
    >>> ax = lineal.plots.coefficients(lineal.LinearRegressor(alpha=0).fit(X, y))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['x0', 'x1']
    """
    _require_attribute(model, "coef_", "a fitted linear model")
    if top < 1:
        raise ParameterError(f"{format_parameter('top', top)} must be at least 1.", "top", top)
    return draw_effects(find_largest_effects(model, top), ax=ax)


def draw_effects(effects: list[Effect], *, ax: Axes | None = None) -> Axes:
    coefficient, lower, upper, effect = np.array([e[2:] for e in effects]).T
    is_standardized = np.isfinite(effect).any()
    ax = style.prepare_axes(ax, "Standardized coefficient" if is_standardized else "Coefficient")
    values, positions = effect if is_standardized else coefficient, np.arange(len(effects))
    scale = values / np.where(coefficient == 0, np.nan, coefficient)
    ax.axvline(0, **style.REFERENCE_LINE)
    ax.hlines(positions, lower * scale, upper * scale, color=style.COLORS[0])
    ax.plot(values, positions, linestyle="none", markersize=5, **style.get_marker_style(0))
    names = [e.name if e.output is None else f"{e.name} → {e.output}" for e in effects]
    style.set_tick_labels(ax.yaxis, names, fontsize=9)
    ax.set_ylim(len(effects) - 0.5, -0.5)
    ax.grid(axis="y", color="0.93")
    ax.set_axisbelow(True)
    return ax


def path(result: "Path", *, top: int = 6, ax: Axes | None = None) -> Axes:
    """Plot a regularization path: standardized coefficients and validation loss against alpha.

    Parameters
    ----------
    result : Path
        What `lineal.path` returned. Its validation loss, if any, is drawn on a second y axis.
    top : int, default=6
        The number of coefficients to name in the legend. Up to 300 are drawn.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import lineal
    >>> X, y = [[0, 1], [1, 3], [2, 2], [3, 5], [4, 3], [5, 4]], [1, 2, 4, 6, 9, 10]
    >>> ax = lineal.plots.path(lineal.path(lineal.LinearRegressor(), X, y))
    >>> ax.get_xlabel(), ax.get_xscale()
    ('alpha', 'log')
    """
    alphas = _require_attribute(result, "alphas", "the result of lineal.path")
    coef, names = np.reshape(result.coef, (len(alphas), -1)), list(result.feature_names)
    coef = coef * np.resize(result.deviations, coef.shape[1])
    ax = style.prepare_axes(ax, "alpha", "Standardized coefficient")
    ax.set_xscale("log")
    order = np.argsort(-np.abs(coef).max(axis=0))
    if len(unlabeled := order[top:300]):
        ax.plot(alphas, coef[:, unlabeled], color="0.8", linewidth=0.7)
    entries: style.LegendEntries = []
    for i, column in enumerate(order[:top]):
        output, feature = divmod(int(column), len(names))
        suffix = f" [{output}]" if coef.shape[1] > len(names) else ""
        name = style.format_label(names[feature]) + suffix
        entries.append((ax.plot(alphas, coef[:, column], **style.get_line_style(i))[0], name))
    if np.isfinite(result.held_out).any():
        line = ax.axvline(result.alpha, **style.REFERENCE_LINE)
        entries.append((line, f"alpha = {result.alpha:.3g}"))
        loss_ax = ax.twinx()
        loss_ax.set_ylabel(f"Validation {style.format_label(result.metric)}", parse_math=False)
        loss_ax.spines["top"].set_visible(False)
        band = result.held_out - result.std_err, result.held_out + result.std_err
        loss_ax.fill_between(alphas, *band, color="black", alpha=0.1, linewidth=0)
        (loss,) = loss_ax.plot(alphas, result.held_out, color="black", linewidth=2)
        entries.append((loss, "validation, ± 1 s.e."))
    style.add_legend(ax, entries, "lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def loss_history(model: object, *, ax: Axes | None = None) -> Axes:
    """Plot the training objective by iteration, and the validation loss of early stopping.

    Parameters
    ----------
    model : LinearRegressor or LinearClassifier
        A fitted lineal model.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import lineal
    >>> model = lineal.LinearClassifier(alpha=0.1).fit([[0], [1], [2], [3]], [0, 1, 0, 1])
    >>> ax = lineal.plots.loss_history(model)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['training objective']
    """
    convergence = _require_attribute(model, "convergence_", "a fitted lineal model")
    ax = style.prepare_axes(ax, "Iteration", "Loss")
    n_steps = len(convergence.history)  # from before the first iteration; both series end together
    series = {"training objective": convergence.history, "validation loss": convergence.validation}
    entries: style.LegendEntries = []
    for i, (name, values) in enumerate(series.items()):
        if values is not None:
            x = np.arange(n_steps - len(values), n_steps)
            marker = style.get_marker_style(i) if len(values) < 40 else {}
            entries.append((ax.plot(x, values, **style.get_line_style(i) | marker)[0], name))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style.add_legend(ax, entries, "best")
    return ax


def weight_images(
    model: object, shape: tuple[int, int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot each class's coefficients as an image, in which red is positive.

    The largest 5% of the coefficients saturate the color scale.

    Parameters
    ----------
    model : estimator
        A fitted linear model whose features are pixels, row by row.
    shape : (height, width), optional
        The shape of an image. By default it is square.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> import lineal
    >>> X = np.random.default_rng(0).normal(size=(30, 6))
    >>> model = lineal.LinearClassifier(alpha=1).fit(X, np.arange(30) % 3)
    >>> len(lineal.plots.weight_images(model, (2, 3)).images)
    3
    """
    coef = np.atleast_2d(_require_attribute(model, "coef_", "a fitted linear model"))
    n_outputs, n_features = coef.shape
    height, width = shape or (isqrt(n_features), isqrt(n_features))
    if height * width != n_features:
        raise InputError(
            f"{n_features} coefficients do not fill an image of {height} by {width}. "
            "Give shape=(height, width)."
        )
    ax, n_columns = style.prepare_axes(ax), min(n_outputs, ceil((2 * n_outputs) ** 0.5))
    names = get_output_names(model, n_outputs)
    if n_outputs == 1:
        names = getattr(model, "classes_", [""])[-1:]
    # A pixel that is nearly always blank can have a huge coefficient, and must not set the scale.
    norm = CenteredNorm(0, np.quantile(np.abs(coef), 0.95) or np.abs(coef).max() or 1)
    for i, (weights, name) in enumerate(zip(coef, names, strict=True)):
        left, top = 1.1 * width * (i % n_columns), 1.3 * height * (i // n_columns)
        pixels, extent = weights.reshape(height, width), (left, left + width, top + height, top)
        image = ax.imshow(pixels, "RdBu_r", norm, extent=extent, interpolation="nearest")
        title = style.format_label(name, 16)
        ax.text(left + width / 2, top, title, ha="center", va="bottom", parse_math=False)
    ax.set(xlim=(0, 1.1 * width * n_columns), ylim=(top + height, -0.25 * height))
    ax.set_axis_off()
    ax.figure.colorbar(image, ax=ax, shrink=0.6, label="Coefficient", extend="both")
    return ax


def surrogate_losses(*, ax: Axes | None = None) -> Axes:
    """Plot the losses that classifiers minimize, and the zero-one loss that they approximate.

    Parameters
    ----------
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from lineal import plots
    >>> ax = plots.surrogate_losses()
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['logistic', 'hinge', 'squared hinge', 'squared', 'zero-one']
    """
    ax = style.prepare_axes(ax, "Margin: label × score", "Loss")
    margin = np.linspace(-2, 3, 1001)
    by_name: dict[str, losses.Loss] = {
        "logistic": losses.Logistic(),
        "hinge": losses.Hinge(),
        "squared hinge": losses.SquaredHinge(),
        "squared": losses.Squared(),
        "zero-one": losses.ZeroOne(),
    }
    entries: style.LegendEntries = []
    for i, (name, loss) in enumerate(by_name.items()):
        values = loss.value(np.ones_like(margin), margin)
        entries.append((ax.plot(margin, values, **style.get_line_style(i))[0], name))
    entries[-1][0].set(color="black", linewidth=2, linestyle="-")  # the zero-one loss
    ax.set_ylim(-0.1, 4)
    style.add_legend(ax, entries, "upper right")
    return ax
