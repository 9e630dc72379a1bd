"""Making a probe's scratch folder, and removing it whatever the program has done to it."""

import contextlib
import os
import shutil
import stat
import sys
import tempfile

from gradsense.agent.protocol import Scratch

# Libraries put sockets some 40 bytes below the temporary folder, and a socket's path holds about 100.
_LONGEST_TEMPORARY = 40
_SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


class ScratchFolder(Scratch):
    def __init__(self) -> None:
        super().__init__(os.path.realpath(tempfile.mkdtemp(prefix="gradsense-")))
        for part in (self.files, self.deleted, self.messages, self.temporary):
            os.mkdir(part)
        self._link = self._make_short_link()

    @property
    def short_temporary(self) -> str:
        return self._link or self.temporary

    def unlock(self) -> None:
        """Undo the program's `chmod`, so that every folder can be listed and emptied."""
        for folder, folders, files in os.walk(self.root):
            # Only on Windows does a file's own mode prevent its removal.
            for name in folders + files if sys.platform == "win32" else folders:
                with contextlib.suppress(OSError):
                    status = os.lstat(path := os.path.join(folder, name))
                    if not stat.S_ISLNK(status.st_mode) and ~status.st_mode & stat.S_IRWXU:
                        os.chmod(path, status.st_mode | stat.S_IRWXU)

    def remove(self) -> None:
        self.unlock()
        shutil.rmtree(self.root, ignore_errors=True)
        if self._link:
            with contextlib.suppress(OSError):
                os.unlink(self._link)

    def _make_short_link(self) -> str | None:
        """A short link to the temporary folder, if its own path is too long for a socket."""
        # Only the name lies elsewhere: the user's own temporary folder may be the one with room.
        if sys.platform != "win32" and len(os.fsencode(self.temporary)) > _LONGEST_TEMPORARY:
            for folder in _SHORT_FOLDERS:
                with contextlib.suppress(OSError):
                    os.symlink(self.temporary, link := os.path.join(folder, os.path.basename(self.root)))
                    return link
        return None
