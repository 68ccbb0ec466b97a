"""Pictures and arrays to input tensors; outputs to labels, boxes and pictures."""
