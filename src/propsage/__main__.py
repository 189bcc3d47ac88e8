"""`python -m propsage`."""

from propsage.cli import main

if __name__ == "__main__":
    main()
