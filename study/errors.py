"""The one error that users are meant to read."""


class StudyError(ValueError):
    """Bad input or a stated limit. The message is one line that names the cause and the way out."""
