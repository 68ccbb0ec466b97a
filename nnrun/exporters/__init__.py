"""Writing a Network out: model formats, drawings and reports."""
