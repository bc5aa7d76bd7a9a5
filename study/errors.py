"""The errors that users are meant to read."""


class StudyError(ValueError):
    """Bad input or a stated limit. The message is one line that names the cause and the way out.

    Example:
        >>> try:
        ...     study.sample_model(nodes=1)
        ... except study.StudyError as error:
        ...     print(error)
        nodes must be between 2 and 200, not 1
    """


class NoRowsError(StudyError):
    """The file or frame that it is given the name of is empty but for a header, title or comments."""

    def __str__(self) -> str:
        return f"{self.args[0]} holds no data rows"
