from .logistic_normal import orthus as orthus
from .logistic_normal import pibble as pibble
from .networks import bnr as bnr
from .networks import random_tree as random_tree
from .scores import auc as auc
from .scores import score_bnr as score_bnr
from .simulation import Simulation as Simulation
