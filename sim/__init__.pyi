from .logistic_normal import orthus as orthus
from .logistic_normal import pibble as pibble
from .simulation import Simulation as Simulation
