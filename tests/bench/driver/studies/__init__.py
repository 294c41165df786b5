"""Every module here has a STUDY. Adding a file is all that it takes to add experiments."""

import importlib
import pkgutil

from ..study import Study

STUDIES: list[Study] = sorted(
    (importlib.import_module(f".{module.name}", __name__).STUDY for module in pkgutil.iter_modules(__path__)),
    key=lambda study: min(experiment.rank for experiment in study.experiments),
)
EXPERIMENTS = {
    experiment.name: experiment
    for experiment in sorted((it for study in STUDIES for it in study.experiments), key=lambda it: it.rank)
}
