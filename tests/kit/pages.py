"""Reads the pages of the manual."""

import re


def text_of(path):
    return path.read_text(encoding="utf-8")


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.S)
