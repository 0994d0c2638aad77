"""Groups that took different forms: separate calibration, the link between their scales, and equating."""
