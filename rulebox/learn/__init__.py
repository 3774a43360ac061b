"""Estimators, and the evaluation of them. Importing this loads scikit-learn."""

from rulebox.learn.boxes.estimators import BoxClassifier, BoxDetector
from rulebox.learn.calibration import rows_needed
from rulebox.learn.density.detector import DensityBoxDetector
from rulebox.learn.evaluation.left_out import LeftOut, left_out_rejections
from rulebox.learn.evaluation.missed_relations import BREAK, MissedRelation, missed_relation
from rulebox.learn.evaluation.protocols import MethodError, evaluate
from rulebox.learn.evaluation.results import Evaluation, MethodScores
from rulebox.learn.evaluation.splitter import LeavePClassesOut
from rulebox.learn.spheres.estimators import SphereClassifier, SphereDetector
from rulebox.learn.spheres.galaxy import GalaxyClassifier
from rulebox.learn.training import rename_normal

__all__ = [
    "BREAK",
    "BoxClassifier",
    "BoxDetector",
    "DensityBoxDetector",
    "Evaluation",
    "GalaxyClassifier",
    "LeavePClassesOut",
    "LeftOut",
    "MethodError",
    "MethodScores",
    "MissedRelation",
    "SphereClassifier",
    "SphereDetector",
    "evaluate",
    "left_out_rejections",
    "missed_relation",
    "rename_normal",
    "rows_needed",
]
