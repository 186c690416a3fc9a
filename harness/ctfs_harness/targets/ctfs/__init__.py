"""ctFS as the target of `crash`: its sources, what was changed in them, and their builds."""
