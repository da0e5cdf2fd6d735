"""The one error that means "the input is wrong", as opposed to a fault of ours."""


class InputError(ValueError):
    """Bad input. The message names the cause and the way out; the command line prints it and exits with status 2."""
