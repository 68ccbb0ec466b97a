"""From a graph and the shapes of its inputs to a plan."""
