"""Reading model files into a Network."""
