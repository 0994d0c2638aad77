"""The least value of a setting, such as N, at which a study meets its targets."""
