"""A child Python or R that times the lines of code it is sent, and can be stopped at a time limit.

Each line is answered by "@ok SECONDS NUMBER...", with the numbers that the code assigned to `answer`,
or by "@failed MESSAGE". Other output is ignored. `interpreter.R` is the same loop in R.
"""

import queue
import shutil
import subprocess
import sys
import threading
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from benchmarks.measure import timed

HERE = Path(__file__).parent


class Interpreter(AbstractContextManager):
    def __init__(self, language):
        command = {
            "python": [sys.executable, "-m", "benchmarks.interpreter"],
            "R": ["Rscript", "--vanilla", str(HERE / "interpreter.R")],
        }[language]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, cwd=HERE.parent, text=True, bufsize=1, **pipes)
        self.replies = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self.process.stdout:
            if line.startswith(("@ok ", "@failed ")):
                self.replies.put(line.strip())
        self.process.wait()
        self.replies.put("@failed the process ended, perhaps out of memory")

    @property
    def alive(self):
        return self.process.poll() is None

    def run(self, code, limit=None):
        """Seconds taken by one line of code, and its answer. After `limit` seconds the child is ended."""
        self.process.stdin.write(code + "\n")
        try:
            status, _, rest = self.replies.get(timeout=limit).partition(" ")
        except queue.Empty:
            self.close()
            raise TimeoutError(f"over {limit:g} s") from None
        if status == "@failed":
            raise RuntimeError(rest)
        seconds, *answer = map(float, rest.split())
        return seconds, answer

    def close(self):
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self.process.stdin.close()

    def __exit__(self, *_):
        self.close()


def r_packages():
    """Names of the installed R packages; none without Rscript on the PATH."""
    if not shutil.which("Rscript"):
        return set()
    command = ["Rscript", "--vanilla", "-e", "cat(.packages(all.available = TRUE))"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def serve():
    names = {}
    for line in sys.stdin:
        try:
            seconds, _ = timed(exec, compile(line, "<benchmark>", "exec"), names)
            print("\n@ok", seconds, *names.pop("answer", []), flush=True)
        except Exception as error:
            print("\n@failed", type(error).__name__, *str(error).split(), flush=True)


if __name__ == "__main__":
    serve()
