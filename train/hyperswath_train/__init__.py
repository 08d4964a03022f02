"""The work that is done before a flight: training a model, evaluating it, and tuning STIM."""
