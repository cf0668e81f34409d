"""Publish the files outside docs/ that pages link to, so that a link works in a clone and here."""

import re
from pathlib import Path

from mkdocs.structure.files import File

OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)")


def on_files(files, config):
    docs = Path(config.docs_dir)
    text = "".join(page.read_text(encoding="utf-8") for page in docs.glob("*.md"))
    for name in sorted(set(OUTSIDE.findall(text))):
        files.append(File.generated(config, name, abs_src_path=str(docs.parent / name)))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "CHANGELOG.md":  # it is published beside the pages that it links to
        return markdown.replace("](docs/", "](")
    return markdown if "/" in page.file.src_uri else OUTSIDE.sub(r"](\1", markdown)
