"""Who may read a file, so that what is made from it is no more widely readable."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

_ACCESS_LIST = "system.posix_acl_access"


@dataclass(frozen=True)
class Readers:
    """Besides a file's owner: everyone, the members of one group, or nobody."""

    everyone: bool = False
    group: int | None = None

    @classmethod
    def of(cls, file: str | os.PathLike[str] | int) -> Self:
        """Who may read a file or an open descriptor, or enter a folder."""
        status = os.stat(file)  # noqa: PTH116
        by_group, by_others = (
            (stat.S_IXGRP, stat.S_IXOTH) if stat.S_ISDIR(status.st_mode) else (stat.S_IRGRP, stat.S_IROTH)
        )
        if not status.st_mode & by_group:
            return cls()
        if status.st_mode & by_others:
            return cls(everyone=True)
        return cls() if _has_access_list(file) else cls(group=status.st_gid)

    def mask(self, group: int | None) -> int:
        """The permission bits that a file which belongs to `group` may have."""
        return 0o777 if self.everyone else 0o770 if group is not None and group == self.group else 0o700


EVERYONE = Readers(everyone=True)


def common(readers: Iterable[Readers]) -> Readers:
    """Those who are among all of `readers`."""
    limited = set(readers) - {EVERYONE}
    return Readers() if len(limited) > 1 else next(iter(limited), EVERYONE)


def _has_access_list(file: str | os.PathLike[str] | int) -> bool:
    """With a list, the group's bits only cap what its entries allow, and the group itself may have no access."""
    with suppress(OSError, AttributeError):  # only Linux has the call
        return _ACCESS_LIST in os.listxattr(file)
    return False
