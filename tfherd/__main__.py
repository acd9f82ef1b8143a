"""The `tfherd` program. Collecting garbage among its imports would only slow its start."""

import gc


def main() -> None:
    gc.disable()
    from tfherd._cli import main as cli

    gc.freeze()
    gc.enable()
    try:
        cli.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
