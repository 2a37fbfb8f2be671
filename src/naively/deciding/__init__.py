"""From probabilities to answers: thresholds, precision targets and costs."""
