"""Tensorgraft starts this with a folder that holds `request.json`, and reads what it leaves there."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("Python 3.10 or later is needed, and this is " + sys.version.split()[0])
    from tensorgraft_export.main import main

    main(sys.argv[1])
