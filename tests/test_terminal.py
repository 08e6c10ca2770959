"""The output of the command on a pseudo-terminal."""

import contextlib
import os
import re
import subprocess
import termios

from conftest import BINARY, PROBLEM, SOLUTION

WIDTH = 60


def read_screen(descriptor, until=None):
    """Reads to the end, or to the text `until`. Returns the lines without the status line."""
    data = b""
    with contextlib.suppress(OSError):
        while not (until and until.encode() in data):
            data += os.read(descriptor, 1 << 16)
    lines = (line.split("\x1b[2K")[-1] for line in data.decode(errors="ignore").split("\r\n"))
    return "\n".join(re.sub(r"\x1b\[[0-9;]*\w|\r", "", line) for line in lines)


def test_run_shows_steps_as_they_occur_wrapped_and_once(team_flags, model, env):
    release_event = model.block_call("critic", 2)
    controller, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (50, WIDTH))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = [BINARY, "solve", PROBLEM, *team_flags]
    with subprocess.Popen(command, env={**env, "TERM": "xterm"}, **streams):
        os.close(terminal)
        # The round cannot commit while the critic is blocked.
        before = read_screen(controller, until="critic running")
        release_event.set()
        screen = before + "\n" + read_screen(controller)
    assert before.index("selects db, critic") < before.index("The database is idle")
    assert max(map(len, screen.split("\n"))) <= WIDTH
    text = " ".join(screen.split())
    entries = [reply["add"] for reply in model.replies.values() if "add" in reply]
    assert [text.count(passage) for passage in [SOLUTION, *entries]] == [1] * 5
    assert "deploy.log:3" in text
