"""Many classifiers at once: over folds, subsets of units and relabellings."""
