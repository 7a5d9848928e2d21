"""The errors that bad input can cause."""


class CodecError(Exception):
    """Base of every error that bad input can cause. The message names the cause."""


class DamagedStreamError(CodecError):
    """Bytes of a stream have changed. A stream that was only cut is not damaged."""


class CutHeaderError(CodecError):
    """A stream ends inside its header, so there is nothing to decode yet."""


class LimitError(CodecError):
    """Input is larger than one of the `Limits` allows."""


class CodecWarning(UserWarning):
    """The work was done, but with something left out or in doubt. The message names it."""
