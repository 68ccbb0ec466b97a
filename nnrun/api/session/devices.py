"""What can run here."""

from nnrun.engine.backends import Device, all_devices


def devices() -> list[Device]:
    """Each device that `device=` can name, with what it offers here, or else with the reason why it cannot be used."""
    return all_devices()
