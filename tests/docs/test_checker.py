"""Each kind of mistake in a page must fail the checker."""

import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from checker.output import matches
from checker.pages import read
from checker.processes import wait
from checker.transcripts import unchecked

PAGE = """# A page

See [below](#the-job), and [this page](page.md#a-page).

## The job

```toml file=job.toml
[[input]]
name = "orders"
file = "orders.jsonl"
timestamp = "ts"

[select]
columns = { id = "orders.id" }
from.orders.types = { id = "INT" }
```

```diff file=job.toml
-columns = { id = "orders.id" }
+columns = { id = "orders.id + 1" }
```

```console given
$ cat orders.jsonl
{"id":1,"ts":0}
$ export JOB=job.toml
$ mortise run $JOB
main {"id":2}
Finished after …
```

```toml job=select
[select]
columns = { total = "orders.total" }
from.orders.types = { total = "INT" }
```

```sql
CREATE TABLE t (id INT) WITH ('connector' = 'filesystem', 'path' = 't.jsonl', 'format' = 'json');
SELECT id FROM t;
```
"""

MISTAKES = [
    ("page.md#a-page", "gone.md", "leads to no file"),
    ("#the-job", "#no-job", "leads to no heading"),
    ("page.md#a-page", "page.md#b-page", "leads to no heading"),
    ("$ mortise run", "$ mortise walk", "unrecognized subcommand"),
    ("$ export JOB=job.toml", "$ false | cat", "ended with status 1"),
    ('main {"id":2}', 'main {"id":3}', "does not do what the page shows"),
    ('main {"id":2}\n', "", "does not do what the page shows"),
    ("Finished after", "Ended after", "does not do what the page shows"),
    ("console given", "console given fails", "does not do what the page shows"),
    ("console given", "console gives", "unknown mark"),
    ("console given", "console skip", "give a reason"),
    ("-columns = { id", "-columns = { no", "fits 0 places"),
    ('timestamp = "ts"', 'timestump = "ts"', "timestump"),
    ("columns = { total", "colums = { total", "`mortise check` refuses"),
    ("columns = { total", "columns = {{ total", "not TOML"),
    ("SELECT id", "SELECT di", "`mortise check` refuses"),
]


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


class Checker(unittest.TestCase):
    def setUp(self):
        self.page = Path(self.enterContext(tempfile.TemporaryDirectory()), "page.md")

    def start(self, text):
        self.page.write_text(text, encoding="utf-8")
        variables = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent)}
        command = [sys.executable, "-m", "checker", self.page]
        return self.enterContext(subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, encoding="utf-8"))

    def test_a_true_page_passes(self):
        checker = self.start(PAGE)
        self.assertIn("1 of 1 pages passed", checker.stdout.read())
        self.assertEqual(checker.wait(), 0)

    def test_each_mistake_fails_and_is_named(self):
        for right, wrong, cause in MISTAKES:
            with self.subTest(wrong):
                self.assertIn(right, PAGE)
                checker = self.start(PAGE.replace(right, wrong))
                self.assertIn(cause, checker.stdout.read())
                self.assertEqual(checker.wait(), 1)

    def test_commands_that_nothing_runs_are_found(self):
        self.page.write_text('    mortise list\n\n```sh\nmortise list\n```\n\n```sh skip="why"\nmortise list\n```\n')
        self.assertEqual(len(unchecked(read(self.page))), 2)

    def test_a_stopped_checker_leaves_no_child(self):
        note = self.page.with_name("pid")
        checker = self.start(f"```console\n$ sleep 600 & echo $! >{note}; wait\n```\n")
        self.assertTrue(wait(lambda: note.exists() and note.read_text().endswith("\n"), 120))
        checker.send_signal(signal.SIGTERM)
        self.assertEqual(checker.wait(), 130)
        self.assertTrue(wait(lambda: not is_running(int(note.read_text())), 120))

    def test_order_counts_unless_the_page_says_otherwise(self):
        self.assertFalse(matches(["a", "b"], "b\na\n", ""))
        self.assertTrue(matches(["a", "b"], "b\na\n", "", ordered=False))
        self.assertFalse(matches(["a", "b"], "b\na\na\n", "", ordered=False))

    def test_an_ellipsis_stands_for_text_or_for_lines(self):
        self.assertTrue(matches(["a…z", "…", "end"], "abcz\n1\n2\nend\n", ""))
        self.assertFalse(matches(["a…z", "end"], "abcz\n1\nend\n", ""))
