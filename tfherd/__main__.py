"""The `tfherd` program. Collecting garbage among its imports would take a fifth of a `status`."""

import gc


def main() -> None:
    gc.disable()
    from tfherd import cli

    gc.freeze()
    gc.enable()
    try:
        cli.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
