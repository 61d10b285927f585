"""The commands of docs/walkthrough.md, for its test and for the script that takes its pictures."""

import re

from support import PROJECT

PAGE = (PROJECT / "docs" / "walkthrough.md").read_text()
GET_MODELS, CHECK_RESULT = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
COMMANDS = [line.split()[1:] for line in re.findall(r"^tensorgraft .*", PAGE, re.MULTILINE)]
