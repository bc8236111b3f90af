"""A report that is half read when the daemon changes."""

import pytest

from harness import outcome
from keeper import NEEDS_RESEND
from reports import add_history, drop_history

pytestmark = [pytest.mark.root, NEEDS_RESEND]


def test_a_report_goes_on_or_ends_unless_what_was_read_has_changed(keeper):
    mount = keeper.start("--simulate", 1)
    mount.write("allocate", "holder\nfirst wait\nsecond wait")
    with mount.open("queue") as same, mount.open("queue") as half, mount.open("queue") as whole:
        start, _, text = same.read(5), half.read(5), whole.read(4096)
        keeper.restart()
        assert start + same.read() == text
        mount.write("release", "first")
        assert (outcome(half.read, 5), whole.read(5)) == ("ESTALE", b"")


@pytest.mark.slow
def test_a_long_history_goes_on_after_a_restart_unless_its_start_has_changed(keeper):
    mount = keeper.start("--simulate", 1)
    add_history(mount, 21_000)
    with mount.open("history") as history:
        start = history.read(1000)
        add_history(mount, 1)
        keeper.restart()
        assert (start + history.read()).decode() == mount.read("history")
        history.seek(1000)
        drop_history(mount, 1)
        keeper.restart()
        assert outcome(history.read, 1000) == "ESTALE"
