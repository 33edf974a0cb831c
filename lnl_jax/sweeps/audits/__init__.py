"""The benchmark of the audit and of the trained model, on sets whose true labels are known."""
