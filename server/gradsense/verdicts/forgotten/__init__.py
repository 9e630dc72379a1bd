"""Results that are computed to train or to update something, and go nowhere."""
