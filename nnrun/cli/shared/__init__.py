"""What several commands share: groups of options, and the ways to print."""

from nnrun.cli.shared.inputs import Answers, answer_options, inputs_argument, picture_options
from nnrun.cli.shared.models import MODEL, Opener, model_argument, opening_options, read_password
from nnrun.cli.shared.printing import console, echo_json, note
from nnrun.cli.shared.running import Sizes, layer_option, session_options, size_options
