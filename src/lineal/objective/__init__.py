"""A loss, a penalty and a design together: the objective, its derivatives and its duality gap."""

from lineal.matrix.partitioned import RowMetadata
from lineal.objective.iterate import Iterate
from lineal.objective.objective import Problem
from lineal.objective.penalty_arrays import PenaltyArrays, PenaltySpec
from lineal.objective.targets import TargetSummary

__all__ = ["Iterate", "PenaltyArrays", "PenaltySpec", "Problem", "RowMetadata", "TargetSummary"]
