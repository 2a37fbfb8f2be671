"""`python -m naively` is the command line."""

from naively.cli import main

raise SystemExit(main())
