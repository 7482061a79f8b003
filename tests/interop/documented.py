"""Finds the commands and the Python that the docs show."""

import re

from reference import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    # No test has billions of tokens.
    return [re.sub(r"\b(\d+)B\b", r"\g<1>M", block) for block in found]


def engine_of(code):
    found = re.search(r'engine[ =]"?(ray|slurm)', code)
    return found[1] if found else "local"


def commands(engine):
    """Each with its page. One in running text counts if it has flags."""
    # The guides and the one script have tests of their own.
    for page in (page for page in PAGES if page.name not in ["tutorial.md", "vocabulary.md"]):
        lines = "".join(code for code in blocks(page, "sh") if "$" not in code).splitlines()
        if page.name != "command.md":
            lines += re.findall(r"`(tokmill \w+ [^`]* -[^`]*)`", page.read_text("utf-8"))
        ours = (line for line in lines if line.startswith("tokmill "))
        yield from ((page.name, line) for line in ours if engine_of(line) == engine)
