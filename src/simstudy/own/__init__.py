"""Users' models and estimators, put on the terms of the built-in ones."""
