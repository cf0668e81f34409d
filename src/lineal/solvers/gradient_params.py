"""Parameters of gradient descent and stochastic gradient descent."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal, get_args

from lineal._utils.validation import check_number
from lineal.exceptions import make_unknown_option_error

Schedule = Literal["auto", "constant", "linear", "inverse_sqrt", "inverse"]


@dataclass(frozen=True)
class GD:
    """Proximal gradient descent on centered, standardized columns.

    Pass an instance as an estimator's `solver`; ``solver="gd"`` uses the defaults. It fits any
    convex loss and penalty on data in memory. The estimator's `max_iter` counts epochs (passes over
    the rows), and a fit that does not reach `tol` emits a ``ConvergenceWarning``.

    Parameters
    ----------
    step : float or None, default=None
        The learning rate. None derives it from the Hessian, and halves it if the objective
        diverges. A given value that diverges ends the fit with the status ``"diverged"``.
    momentum : float, default=0.0
        Heavy-ball momentum, in [0, 1).
    schedule : {"auto", "constant", "linear", "inverse_sqrt", "inverse"}, default="auto"
        The learning rate schedule; "linear" reaches 0 at `max_iter`. "auto" is constant for exact
        gradients of a smooth loss, and otherwise linear.
    early_stopping : bool, default=False
        Hold out validation rows (the last fold of the estimator's `cv`, if given), and return the
        iterate with the lowest loss on them.
    validation : float, default=0.2
        The fraction of the rows that early stopping holds out, in (0, 1).
    patience : int, default=10
        The number of epochs without a lower validation loss after which to stop early.
    update_dropout : float, default=0.0
        The fraction of coefficients left unchanged in each step. It does not change the optimum.
    input_dropout : float, default=0.0
        The fraction q of centered inputs zeroed in each step. For least squares this equals a ridge
        penalty of q / (1 - q) in expectation.
    input_noise : float, default=0.0
        The standard deviation of Gaussian noise added to the inputs, in the penalty's scale. For
        least squares this equals a ridge penalty of its square in expectation.

    Raises
    ------
    ValueError
        If a parameter is out of range.

    Examples
    --------
    >>> from lineal import LinearRegressor
    >>> from lineal.solvers import GD
    >>> model = LinearRegressor(alpha=0, solver=GD(momentum=0.5))
    >>> model.fit([[0], [1], [2], [3]], [1, 3, 5, 7]).coef_.round(3)
    array([2.])
    """

    step: float | None = None
    _: KW_ONLY
    momentum: float = 0.0
    schedule: Schedule = "auto"
    early_stopping: bool = False
    validation: float = 0.2
    patience: int = 10
    update_dropout: float = 0.0
    input_dropout: float = 0.0
    input_noise: float = 0.0
    name: ClassVar[str] = "gd"

    def __post_init__(self) -> None:
        if self.step is not None:
            check_number("step", self.step, "a positive number, or None", lambda x: x > 0)
        for name in ("momentum", "update_dropout", "input_dropout"):
            check_number(name, getattr(self, name), "at least 0 and below 1", lambda x: 0 <= x < 1)
        check_number("validation", self.validation, "between 0 and 1", lambda x: 0 < x < 1)
        check_number("patience", self.patience, "a positive integer", lambda x: x > 0, integer=True)
        check_number("input_noise", self.input_noise, "at least 0", lambda x: x >= 0)
        if self.schedule not in get_args(Schedule):
            raise make_unknown_option_error("schedule", self.schedule, get_args(Schedule))

    @property
    def perturbs_inputs(self) -> bool:
        """Whether input noise or dropout moves the optimum away from that of the objective."""
        return self.input_dropout > 0 or self.input_noise > 0


@dataclass(frozen=True, kw_only=True)
class SGD(GD):
    """Stochastic gradient descent: proximal steps on random mini-batches.

    Pass an instance as an estimator's `solver`; ``solver="sgd"`` uses the defaults. With a number
    for `alpha`, the estimator then has ``partial_fit``. `GD` describes the shared parameters in
    full.

    Parameters
    ----------
    step : float or None, default=None
        The learning rate. None derives it from the Hessian and `batch_size`.
    momentum : float, default=0.0
        Heavy-ball momentum, in [0, 1).
    schedule : {"auto", "constant", "linear", "inverse_sqrt", "inverse"}, default="auto"
        The learning rate schedule. On mini-batches, "auto" is "linear" in ``fit`` and
        "inverse_sqrt" in ``partial_fit``.
    early_stopping : bool, default=False
        Hold out validation rows, and return the iterate with the lowest loss on them.
    validation : float, default=0.2
        The fraction of the rows that early stopping holds out.
    patience : int, default=10
        The number of epochs without a lower validation loss after which to stop early.
    update_dropout : float, default=0.0
        The fraction of coefficients left unchanged in each step.
    input_dropout : float, default=0.0
        The fraction of centered inputs zeroed in each step.
    input_noise : float, default=0.0
        The standard deviation of Gaussian noise added to the inputs.
    batch_size : int, default=64
        The number of rows in a mini-batch.

    Raises
    ------
    ValueError
        If a parameter is out of range.

    Examples
    --------
    >>> from lineal import LinearClassifier
    >>> from lineal.solvers import SGD
    >>> model = LinearClassifier(alpha=0.01, solver=SGD(batch_size=2))
    >>> model = model.partial_fit([[0], [1], [4], [5]], [0, 0, 1, 1], classes=[0, 1])
    >>> model.predict([[-5], [10]])
    array([0, 1])
    """

    batch_size: int = 64
    name: ClassVar[str] = "sgd"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("batch_size", self.batch_size, "a positive integer", lambda x: x > 0, True)
