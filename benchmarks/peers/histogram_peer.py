from density import report_density
from mirt.estimation.latent_density import EmpiricalHistogram

report_density(EmpiricalHistogram)
