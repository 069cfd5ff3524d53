"""A trained team, loaded from its run's folder to act or to be played against."""
