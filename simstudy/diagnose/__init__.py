"""What can be said of a fit without knowing the truth: information, criteria and tests of fit."""
