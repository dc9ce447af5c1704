"""Serve a small open model on this machine, behind an OpenAI-compatible endpoint.

The first start compiles llama.cpp, which needs a C++ compiler and a few minutes, then
downloads SmolLM2-Instruct (Apache 2.0) from Hugging Face and converts it to 8 bit. All of
that is kept in the user's cache folder, so later starts take seconds.

Example: python3 scripts/local_model.py --port 8080
"""

import argparse
import os
import socket
import subprocess
import sys
from pathlib import Path

HOST = "127.0.0.1"
CONTEXT_TOKENS = 4096
SIZES = ("135M", "360M", "1.7B")
REQUIREMENTS = ("llama-cpp-python[server]==0.3.38", "gguf==0.19.0", "huggingface_hub")
CONVERTER = Path(__file__).with_name("convert_to_gguf.py")


class SetupError(Exception):
    """A step failed. The message gives the cause and what to do next."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(f"error: {cause}\nhint: {hint}")


def port_number(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--port", type=port_number, default=8080, help="default: %(default)s")
    parser.add_argument(
        "--size",
        choices=SIZES,
        default="1.7B",
        help="default: %(default)s; the smaller ones are good only for testing a connection",
    )
    parser.add_argument(
        "--cache-dir",
        type=Path,
        default=user_cache / "evalconf" / "local-model",
        help="where the server and the weights are kept; default: %(default)s",
    )
    return parser.parse_args()


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run_step(command: list[str | Path], cause: str, hint: str) -> None:
    if subprocess.run(command, check=False).returncode != 0:
        raise SetupError(cause, hint)


def require_free_port(port: int) -> None:
    """Find out now, not after minutes of compiling."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise SetupError(
            f"cannot listen on {HOST}:{port}: {os.strerror(error.errno or 0)}",
            "the model may be running already; otherwise choose another --port",
        ) from error


def install_server(venv: Path) -> Path:
    """Return the Python of a venv that holds the server, making it if need be."""
    python = venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    # Written last, so that an interrupted or outdated install is done again.
    receipt = venv / "installed.txt"
    wanted = "\n".join(REQUIREMENTS)
    if python.exists() and receipt.exists() and receipt.read_text(encoding="utf-8") == wanted:
        return python

    say(f"Installing the server into {venv}. Compiling llama.cpp takes a few minutes.")
    run_step(
        [sys.executable, "-m", "venv", "--clear", venv],
        f"could not make a venv in {venv}",
        "choose a writable --cache-dir; on Debian and Ubuntu, install python3-venv",
    )
    os.environ.setdefault("CMAKE_ARGS", "-DLLAVA_BUILD=OFF")  # Image input is not needed.
    run_step(
        [python, "-m", "pip", "install", "--quiet", *REQUIREMENTS],
        "could not install the server; pip's output is above",
        "check the network and that a C++ compiler is installed, then run this again",
    )
    receipt.write_text(wanted, encoding="utf-8")
    return python


def fetch_weights(python: Path, size: str, cache: Path) -> Path:
    weights = cache / f"smollm2-{size}-q8_0.gguf"
    if not weights.exists():
        model = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
        say(f"Downloading {model} and converting it to 8 bit.")
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        run_step(
            [python, CONVERTER, model, weights],
            f"could not download and convert {model}; the cause is above",
            "check the network and the free disk space (6 GB for 1.7B), then run this again",
        )
    return weights


def serve(python: Path, weights: Path, alias: str, port: int) -> int:
    options = {
        "model": weights,
        "model_alias": alias,
        "host": HOST,
        "port": port,
        "n_ctx": CONTEXT_TOKENS,
        "n_threads": os.cpu_count() or 1,
        # Left on, each new request would cut short a reply that is being streamed.
        "interrupt_requests": False,
        "verbose": False,
    }
    command = [str(python), "-m", "llama_cpp.server"]
    command += [f"--{name}={value}" for name, value in options.items()]
    # The server lets these override its flags, and many shells export HOST.
    overriding = {"HOST", "PORT", "CONFIG_FILE"}
    environment = {name: value for name, value in os.environ.items() if name not in overriding}

    say(f"Starting {alias} at http://{HOST}:{port}/v1. Stop it with Ctrl-C.")
    if os.name == "posix":
        # The server takes this process over, so that stopping the one stops the other.
        os.execve(python, command, environment)
    return subprocess.run(command, env=environment, check=False).returncode


def main() -> int:
    arguments = parse_arguments()
    try:
        require_free_port(arguments.port)
        python = install_server(arguments.cache_dir / "venv")
        weights = fetch_weights(python, arguments.size, arguments.cache_dir)
        return serve(python, weights, f"smollm2-{arguments.size}", arguments.port)
    except SetupError as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
