from density import report_density
from mirt.estimation.latent_density import DavidianCurve

report_density(lambda: DavidianCurve(4))
